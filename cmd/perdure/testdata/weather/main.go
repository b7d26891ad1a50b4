// Weather is an agent of a user's own. With ASK set it uses its space from Go, and not its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
)

type place struct {
	City string `json:"city"`
}

var weather = core.NewTool("weather", "Get today's forecast.", func(_ context.Context, _ *core.Call, p place) (string, error) {
	return "sunny in " + p.City, nil
})

var app = perdure.App(core.Agent{Tools: []core.Tool{weather}})

func main() {
	if os.Getenv("ASK") == "" {
		app.Main()
	}
	ctx := context.Background()
	space, err := app.Open(ctx, perdure.Options{})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := space.Conversation("from-go").Ask(ctx, os.Getenv("ASK"))
	if err = errors.Join(err, space.Close()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
}
