package main

import (
	"testing"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage/memory"
)

func TestTheAgentGivesTheForecast(t *testing.T) {
	// The model is scripted: it calls the tool, and then answers with the tool's result.
	model := scripted.New(scripted.Call("weather", Place{City: "Oslo"}), scripted.Echo())
	space, err := core.Open(t.Context(), core.Config{Agent: agent, Store: memory.New(), Models: core.OneModel(model)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = space.Close() }()

	answer, err := space.Conversation("test").Ask(t.Context(), "How is the weather in Oslo?")
	if want := "sunny in Oslo"; err != nil || answer != want {
		t.Fatalf("got %q, %v; want %q", answer, err, want)
	}
}
