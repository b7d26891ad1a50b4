package core_test

import (
	"context"
	"fmt"
	"log"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage/memory"
)

// openScripted opens a space in memory, whose model plays the steps.
func openScripted(agent core.Agent, steps ...scripted.Step) (space *core.Space, closeSpace func()) {
	space, err := core.Open(context.Background(), core.Config{Agent: agent, Store: memory.New(), Models: core.OneModel(scripted.New(steps...))})
	if err != nil {
		log.Fatal(err)
	}
	return space, func() { _ = space.Close() }
}

func ExampleOpen() {
	ctx := context.Background()
	space, err := core.Open(ctx, core.Config{
		Agent:  core.Agent{Instructions: "Be brief."},
		Store:  memory.New(), // or sqlite.Open, for a file
		Models: core.OneModel(scripted.New(scripted.Say("Hello."))),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = space.Close() }()
	fmt.Println(space.Conversation("main").Ask(ctx, "Hi"))
	// Output: Hello. <nil>
}

func ExampleNewTool() {
	type Place struct {
		City string `json:"city" jsonschema:"city name, such as Oslo"`
	}
	weather := core.NewTool("weather", "Get today's forecast.", func(_ context.Context, _ *core.Call, p Place) (string, error) {
		return "sunny in " + p.City, nil
	})
	space, closeSpace := openScripted(core.Agent{Tools: []core.Tool{weather.Safe()}}, scripted.Call("weather", Place{"Oslo"}), scripted.Echo())
	defer closeSpace()
	fmt.Println(space.Conversation("main").Ask(context.Background(), "How is the weather?"))
	// Output: sunny in Oslo <nil>
}

func ExampleConversation_Send() {
	ctx := context.Background()
	space, closeSpace := openScripted(core.Agent{}, scripted.Say("Booked."))
	defer closeSpace()

	// With a request id, a caller that is unsure whether its message arrived can send it again.
	in := core.Input{Text: "Book a table.", RequestID: "order-17"}
	first, err := space.Conversation("main").Send(ctx, in)
	if err != nil {
		log.Fatal(err)
	}
	again, err := space.Conversation("main").Send(ctx, in)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.ID == again.ID)
	fmt.Println(again.Wait(ctx))
	// Output:
	// true
	// Booked. <nil>
}

func ExampleConversation_Watch() {
	ctx := context.Background()
	space, closeSpace := openScripted(core.Agent{}, scripted.Say("Hello."))
	defer closeSpace()
	conv := space.Conversation("main")
	if _, err := conv.Send(ctx, core.Input{Text: "Hi"}); err != nil {
		log.Fatal(err)
	}
	for update, err := range conv.Watch(ctx, core.WatchOptions{}) {
		if err != nil {
			log.Fatal(err)
		}
		for _, entry := range update.Entries {
			fmt.Println(entry.Kind+":", entry.Message.Text)
		}
		if update.Info != nil && update.Info.Status == core.Idle {
			break // this ends the watch, and would not end a run
		}
	}
	// Output:
	// user: Hi
	// assistant: Hello.
}

func ExampleAskFor() {
	type Verdict struct {
		Urgent bool `json:"urgent"`
	}
	space, closeSpace := openScripted(core.Agent{}, scripted.Say(`{"urgent":true}`))
	defer closeSpace()
	fmt.Println(core.AskFor[Verdict](context.Background(), space.Conversation("main"), core.Input{Text: "The site is down."}))
	// Output: {true} <nil>
}

func ExampleSpace_Answer() {
	ctx := context.Background()
	deploy := core.NewTool("deploy", "Deploy the site.", func(context.Context, *core.Call, struct{}) (string, error) {
		return "deployed", nil
	})
	agent := core.Agent{Tools: []core.Tool{deploy}, Approvals: []core.Rule{{Tool: "deploy", Action: core.Ask}}}
	space, closeSpace := openScripted(agent, scripted.Call("deploy", "{}"), scripted.Echo())
	defer closeSpace()

	sub, err := space.Conversation("main").Send(ctx, core.Input{Text: "Ship it."})
	if err != nil {
		log.Fatal(err)
	}
	for info, err := range sub.Watch(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		if len(info.Questions) > 0 { // it waits in the store, for as long as it takes
			question := info.Questions[0]
			fmt.Println("approving", question.Tool, space.Answer(ctx, question.ID, core.Answer{Approve: true}))
			break
		}
	}
	fmt.Println(sub.Wait(ctx))
	// Output:
	// approving deploy <nil>
	// deployed <nil>
}
