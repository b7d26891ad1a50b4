// This agent builds both to a command and to a Wasm module.
package main

import (
	"context"
	"errors"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/tools"
)

// Place is the tool's input. The model is shown its schema, and its arguments are checked against that.
type Place struct {
	City string `json:"city" jsonschema:"city name, such as Oslo"`
}

// forecast is the tool. An error goes back to the model, which can try again.
func forecast(ctx context.Context, call *core.Call, p Place) (string, error) {
	if p.City == "" {
		return "", errors.New("name a city")
	}
	return "sunny in " + p.City, nil
}

var agent = core.Agent{
	Instructions: "Be brief.",
	// Safe lets a call run again after a crash. Leave it out for a tool that changes something.
	Tools: []core.Tool{core.NewTool("weather", "Get today's forecast.", forecast).Safe()},
	// These are the shell and the file tools, which act in the runner.
	Extensions: []core.Extension{tools.Coding()},
}

// A module initialises its variables but never calls main, so the application is declared here.
var app = perdure.App(agent)

func main() { app.Main() }
