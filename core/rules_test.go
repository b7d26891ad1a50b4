package core_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model/scripted"
)

// Go's decoder matches names in any case, and keeps an earlier value when a later one is null. No
// spelling may show a rule one value and the tool another.
func TestARuleSeesTheArgumentsThatTheToolGets(t *testing.T) {
	type args struct {
		Path string            `json:"path,omitempty"`
		More map[string]string `json:"more,omitempty"`
	}
	list := core.NewTool("list", "", func(_ context.Context, _ *core.Call, in args) (string, error) { return "listed " + in.Path, nil })
	agent := core.Agent{Tools: []core.Tool{list}, Approvals: []core.Rule{{Tool: "list", Args: map[string]string{"path": "secrets*"}, Action: core.Deny}}}
	for text, want := range map[string]string{
		`{"path":"secrets"}`:                      "a rule denies it",
		`{"p\u0061th":"secrets"}`:                 "a rule denies it",
		`{"Path":"secrets"}`:                      "is not allowed",
		`{"path":"secrets","path":null}`:          "twice",
		`{"more":{"a":"1","a":"2"}}`:              "twice",
		`{"path":"a:\":\\","more":{"b:":"c:\\"}}`: `listed a:":\`,
	} {
		withAgent(t, agent, scripted.New(scripted.Call("list", text), scripted.Echo()), func(r *rig) {
			assert.Contains(t, r.ask("go"), want, text)
		})
	}
}

func TestAConversationsRulesOnlyHoldBack(t *testing.T) {
	for _, c := range []struct{ agent, own, want core.Action }{
		{core.Deny, core.Allow, core.Deny}, {core.Deny, core.Ask, core.Deny}, {core.Ask, core.Allow, core.Ask},
		{core.Ask, core.Deny, core.Deny}, {core.Allow, core.Ask, core.Ask}, {core.Allow, core.Deny, core.Deny}, {core.Allow, core.Allow, core.Allow},
	} {
		for _, first := range []string{"pay", "nest", "delegate"} {
			var j journal
			nest := tool("nest", func(ctx context.Context, call *core.Call) (string, error) {
				result, err := call.Invoke(ctx, "pay", say{"paid"})
				return result.Text, err
			})
			delegate := tool("delegate", func(ctx context.Context, call *core.Call) (string, error) {
				looser := core.Settings{Approvals: []core.Rule{{Tool: "*", Action: core.Allow}}}
				return call.Delegate(ctx, core.Delegation{Input: core.Input{Text: "pay"}, Settings: looser})
			})
			agent := core.Agent{Tools: []core.Tool{j.recorder("pay"), nest, delegate}, Approvals: []core.Rule{{Tool: "pay", Action: c.agent}}}
			m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
				switch name := req.Messages[0].Text; {
				case len(req.Messages) > 1:
					return scripted.Say("ended")
				case name == "pay":
					return call(name, "paid")
				default:
					return scripted.Call(name, "{}")
				}
			}))
			withAgent(t, agent, m, func(r *rig) {
				require.NoError(t, r.conv.Configure(r.ctx, core.Settings{Approvals: []core.Rule{{Tool: "pay", Action: c.own}}}))
				r.send(first)
				r.restart()
				assert.Equal(t, c.want == core.Allow, len(j.all()) == 1, "%s %+v", first, c)
				questions, err := r.space.Questions(r.ctx)
				require.NoError(t, err)
				assert.Equal(t, c.want == core.Ask, len(questions) == 1, "%s %+v", first, c)
			})
		}
	}
}
