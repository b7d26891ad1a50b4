// Command weather is an agent with one typed tool. The same source builds natively and as Wasm.
package main

import (
	"context"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
)

type Place struct {
	City string `json:"city" jsonschema:"city name, such as Oslo"`
}

func forecast(ctx context.Context, call *core.Call, p Place) (string, error) {
	return "sunny in " + p.City, nil
}

var app = perdure.App(core.Agent{
	Instructions: "Be brief.",
	Tools:        []core.Tool{core.NewTool("weather", "Get today's forecast.", forecast).Safe()},
})

func main() { app.Main() }
