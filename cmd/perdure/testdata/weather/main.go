// Weather is an agent of a user's own. With ASK set it uses its space from Go, and not its commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
)

type place struct {
	City string `json:"city"`
}

var weather = core.NewTool("weather", "Get today's forecast.", func(_ context.Context, _ *core.Call, p place) (string, error) {
	return "sunny in " + p.City, nil
})

// measure may not be repeated. It notes its start in CITY.started, and waits for the file CITY.go.
var measure = core.NewTool("measure", "Take a reading.", func(ctx context.Context, _ *core.Call, p place) (string, error) {
	err := os.WriteFile(p.City+".started", []byte("x"), 0o600)
	for ; err == nil; err = ctx.Err() {
		if _, missing := os.Stat(p.City + ".go"); missing == nil {
			return "measured " + p.City, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return "", err
})

var report = durable.NewSignal[string]("weather.report")

var listen = core.NewTool("listen", "Wait for a report.", func(ctx context.Context, call *core.Call, _ struct{}) (string, error) {
	if err := os.WriteFile("address", []byte(call.ID), 0o600); err != nil {
		return "", err
	}
	return core.Await(ctx, call, report, 0)
}).Safe()

var app = perdure.App(core.Agent{Tools: []core.Tool{weather, measure, listen}})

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
