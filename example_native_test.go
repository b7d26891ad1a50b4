//go:build !wasip1

package perdure_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
)

func ExampleApplication_Open() {
	// This keeps the example's store apart from your own.
	home, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(home) }()
	_ = os.Setenv("PERDURE_HOME", home)

	ctx := context.Background()
	space, err := perdure.App(core.Agent{Model: "scripted/example"}).Open(ctx, perdure.Options{Space: "notes"})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = space.Close() }()
	fmt.Println(space.Conversation("main").Ask(ctx, scripted.Script(scripted.Say("Noted."))))
	// Output: Noted. <nil>
}
