// Command triage is a bot that labels new issues at once, and closes one only when a person agrees.
//
// Point the tracker's webhook at POST /v1/spaces/triage/conversations/ISSUE/messages, with the
// issue as text and the delivery's id as request_id. A delivery that comes twice is then one run.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
)

type Label struct {
	Label string `json:"label" jsonschema:"bug, question or idea"`
}

type Closing struct {
	Comment string `json:"comment" jsonschema:"the reason, for the issue's author"`
}

// update changes the issue that the conversation is named after, so the model cannot reach another.
func update[Change any](ctx context.Context, call *core.Call, change Change) (string, error) {
	body, err := json.Marshal(change)
	if err != nil {
		return "", err
	}
	res, err := fetch.Do(ctx, &fetch.Request{
		Method: "POST", Body: fetch.Bytes(body),
		URL:    perdure.Getenv(ctx, "TRACKER_URL") + "/issues/" + url.PathEscape(call.Conversation().Name()) + "/" + call.Tool,
		Header: fetch.Header{"content-type": "application/json", "idempotency-key": call.IdempotencyKey()},
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprint("the tracker answered ", res.Status), res.Body.Close()
}

var app = perdure.App(core.Agent{
	Instructions: "Label each issue. Close it if it is spam or a duplicate.",
	Tools: []core.Tool{
		core.NewTool("label", "Label the issue.", update[Label]).Safe(),
		core.NewTool("close", "Close the issue.", update[Closing]).Safe(),
	},
	Approvals: []core.Rule{{Tool: "close", Action: core.Ask}},
})

func main() { app.Main() }
