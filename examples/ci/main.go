// Command ci is an agent whose tool starts a build and then waits, holding nothing, for the build
// server's webhook: POST /v1/spaces/SPACE/tasks/CALL/signals/ci.finished.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
)

type Build struct {
	Branch string `json:"branch"`
}

type Outcome struct {
	Passed bool   `json:"passed"`
	Log    string `json:"log"`
}

var finished = durable.NewSignal[Outcome]("ci.finished")

func build(ctx context.Context, call *core.Call, b Build) (Outcome, error) {
	// The tool runs again from its top when it wakes. A step is done once, and then remembered.
	if _, err := core.Step(ctx, call, "start", func() (bool, error) { return true, start(ctx, call, b) }); err != nil {
		return Outcome{}, err
	}
	return core.Await(ctx, call, finished, 2*time.Hour)
}

func start(ctx context.Context, call *core.Call, b Build) error {
	body, err := json.Marshal(map[string]any{"branch": b.Branch, "call": call.ID})
	if err != nil {
		return err
	}
	res, err := fetch.Do(ctx, &fetch.Request{
		Method: "POST", URL: perdure.Getenv(ctx, "CI_URL"), Body: fetch.Bytes(body),
		Header: fetch.Header{"content-type": "application/json", "idempotency-key": call.IdempotencyKey()},
	})
	if err != nil {
		return err
	}
	if err := res.Body.Close(); err != nil || res.Status < 300 {
		return err
	}
	return fmt.Errorf("the build server answered %d", res.Status)
}

var app = perdure.App(core.Agent{Tools: []core.Tool{core.NewTool("build", "Build and test a branch.", build).Safe()}})

func main() { app.Main() }
