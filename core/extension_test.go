package core_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
)

func TestHooksAndExtensions(t *testing.T) {
	var j journal
	strict := core.Extension{
		Name: "strict", Instructions: "Be strict.", Tools: []core.Tool{j.recorder("echo")},
		Prompt: func(_ context.Context, conv *core.Conversation) (string, error) {
			return "This is " + conv.Name() + ".", nil
		},
		Hooks: core.Hooks{
			BeforeRequest: func(_ context.Context, _ *core.Conversation, req *model.Request) error {
				req.MaxTokens = 99
				return nil
			},
			AfterRequest: func(_ context.Context, _ *core.Conversation, reply *model.Reply) error {
				reply.Message.Text += "!"
				return nil
			},
			BeforeTool: func(_ context.Context, call *core.Call) error {
				if string(call.Args) == `{"text":"bad"}` {
					return errors.New("not that")
				}
				return nil
			},
			AfterTool: func(_ context.Context, _ *core.Call, result *core.Result) error {
				result.Text += " (checked)"
				return nil
			},
			BeforeEnd: func(_ context.Context, _ *core.Conversation, answer string) (string, error) {
				return map[string]string{"lazy!": "Try harder."}[answer], nil
			},
		},
	}
	extra := core.Extension{Name: "extra", Optional: true, Tools: []core.Tool{j.recorder("extra"), j.recorder("more")}}
	m := scripted.New(scripted.Parallel(call("echo", "good"), call("echo", "bad")), scripted.Say("lazy"), scripted.Step{Text: "thorough", Hang: true, Times: 1})
	withAgent(t, core.Agent{Instructions: "Hello.", Extensions: []core.Extension{strict, extra}}, m, func(r *rig) {
		id := r.send("go")
		r.restart()
		assert.Equal(t, "thorough!", r.answer(id))
		assert.Equal(t, []string{"good (checked)", "not that"}, r.results())
		req := r.lastRequest()
		assert.Equal(t, "Hello.\n\nBe strict.\n\nThis is main.", req.Instructions)
		assert.Equal(t, "Try harder.", req.Last(model.User).Text)
		assert.Equal(t, 99, req.MaxTokens)
		assert.False(t, req.Offers("extra"))

		assert.ErrorIs(t, r.conv.Configure(r.ctx, core.Settings{Extensions: []string{"typo"}}), core.ErrInvalid)
		require.NoError(t, r.conv.Configure(r.ctx, core.Settings{
			Instructions: "Own.", Thinking: model.ThinkingHigh, Extensions: []string{"extra"}, Tools: []string{"ext*"},
		}))
		r.restart()
		r.ask("again")
		req = r.lastRequest()
		assert.Equal(t, []any{"Own.", model.ThinkingHigh, 1, true}, []any{req.Instructions, req.Thinking, len(req.Tools), req.Offers("extra")})
	})
}

func TestAnExtensionIsReplacedInTheMiddleOfARun(t *testing.T) {
	version := func(v string) core.Extension {
		return core.Extension{Name: "x", Instructions: v, Tools: []core.Tool{tool("which", func(context.Context, *core.Call) (string, error) {
			time.Sleep(time.Minute)
			return v, nil
		}).Safe()}}
	}
	which := scripted.Call("which", "{}")
	withAgent(t, core.Agent{Extensions: []core.Extension{version("old")}}, scripted.New(which, which, which), func(r *rig) {
		id := r.send("go")
		synctest.Wait()
		require.NoError(t, r.space.Install(version("new")))
		assert.ErrorIs(t, r.space.Install(core.Extension{Name: "clash", Tools: version("").Tools}), core.ErrInvalid)
		time.Sleep(150 * time.Second)
		r.cfg.Agent.Extensions = []core.Extension{version("deployed")}
		r.restart()
		r.answer(id)
		assert.Equal(t, []string{"old", "new", "deployed"}, r.results())
		assert.Equal(t, []string{"new", "deployed"}, []string{r.model.Requests()[1].Instructions, r.lastRequest().Instructions})

		r.space.Uninstall("x")
		r.ask("again")
		assert.Empty(t, r.lastRequest().Instructions)
		assert.Empty(t, r.lastRequest().Tools)
	})
}
