// Package replay plays a seeded history with a fixed clock and fixed ids, one phase at a time, so
// that every store on every host must end with the same archive. It runs inside a module too.
package replay

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/tools"
)

const steps = 40

// Open opens a space whose endpoint replay/play takes a seed and plays its history.
func Open(ctx context.Context, store storage.Store, opts durable.Options) (*core.Space, error) {
	// The clock is far ahead, so that no host's own alarm comes into it.
	var hours atomic.Int64
	opts.Now = func() time.Time { return time.Date(2100, 1, 1, int(hours.Load()), 0, 0, 0, time.UTC) }
	// Engines that may meet need different names, which is what an engine draws its first id for.
	opts.Rand = &ids{first: time.Now().UnixNano(), rest: rand.NewChaCha8([32]byte{})}
	opts.MaxRunning = 1
	play := core.NewEndpoint(func(ctx context.Context, s *core.Space, seed uint64) (struct{}, error) {
		p := &player{s, rand.New(rand.NewPCG(seed, 0)), &hours}
		for i := range steps {
			if err := p.step(ctx); err != nil && !errors.Is(err, core.ErrNotFound) && !errors.Is(err, core.ErrConflict) && !errors.Is(err, core.ErrBusy) {
				return struct{}{}, fmt.Errorf("step %d: %w", i, err)
			}
			if err := s.Engine().Idle(ctx); err != nil {
				return struct{}{}, err
			}
		}
		return struct{}{}, nil
	})
	return core.Open(ctx, core.Config{
		Store: store, Engine: opts, Models: core.OneModel(obedient()),
		Agent: core.Agent{Extensions: []core.Extension{{Name: "replay", Tools: replayTools(), Endpoints: map[string]core.Endpoint{"play": play}}}},
	})
}

type ids struct {
	first int64
	rest  *rand.ChaCha8
}

func (r *ids) Read(b []byte) (int, error) {
	if r.first == 0 {
		return r.rest.Read(b)
	}
	for i := range b {
		b[i], r.first = byte(r.first), r.first>>5
	}
	r.first = 0
	return len(b), nil
}

// obedient calls the tool that a message starts with, on the rest of it.
func obedient() model.Model {
	m := scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		last := req.Messages[len(req.Messages)-1]
		if name, rest, _ := strings.Cut(last.Text, " "); last.Role == model.User && req.Offers(name) {
			return scripted.Call(name, note{rest})
		}
		return scripted.Say(fmt.Sprintf("re: %.60s", last.Text))
	}))
	m.Forget = true
	return m
}

type note struct {
	Task string `json:"task"`
}

var notes = durable.NewDocument[string]("replay.note", 1)

func replayTools() []core.Tool {
	keep := func(ctx context.Context, call *core.Call, in note) (string, error) {
		return core.Commit(ctx, call, "keep", func(tx *durable.Tx) (string, error) {
			notes.At(in.Task).Set(tx, in.Task)
			return "kept", nil
		})
	}
	gated := core.NewTool("gated", "", keep)
	gated.Ask = true
	return []core.Tool{
		gated, core.NewTool("keep", "", keep), tools.Subagent("agent", "", core.Settings{}),
		core.NewTool("nap", "", func(ctx context.Context, call *core.Call, _ note) (string, error) {
			return "rested", call.Sleep(ctx, 90*time.Minute)
		}),
	}
}

type player struct {
	space  *core.Space
	random *rand.Rand
	hours  *atomic.Int64
}

func (p *player) oneOf(choices ...string) string { return choices[p.random.IntN(len(choices))] }

// text is one that a back end or a host might change, or sort differently.
func (p *player) text() string {
	return p.oneOf("plain", "Ab", "é😀", "\ufeffmark", "quote'\"\\", "%41_", "~ /", "12", "\u2028<&>")
}

func (p *player) step(ctx context.Context) error {
	conv := p.space.Conversation(p.oneOf("a", "A", "é ~/", "😀"))
	switch p.oneOf("send", "send", "send", "send", "send", "answer", "wait", "abort", "fork", "erase", "compact", "large") {
	case "send":
		_, err := conv.Send(ctx, core.Input{
			Text:     p.oneOf("say\x00\r\n ", "keep ", "gated ", "nap ", "agent keep ") + p.text(),
			WhenBusy: core.WhenBusy(p.oneOf("follow_up", "steer")),
		})
		return err
	case "answer":
		questions, err := p.space.Questions(ctx)
		if len(questions) == 0 {
			return err
		}
		return p.space.Answer(ctx, questions[0].ID, core.Answer{Approve: p.random.IntN(3) > 0})
	case "wait":
		p.hours.Add(1)
		return p.space.Engine().Wake(ctx)
	case "abort":
		return conv.Abort(ctx)
	case "fork":
		_, err := conv.Fork(ctx, "fork "+p.text(), 0)
		return err
	case "erase":
		_, err := conv.Erase(ctx)
		return err
	case "compact":
		return conv.Compact(ctx, "")
	default:
		return conv.Update(ctx, func(tx *durable.Tx) error {
			notes.At("large").Set(tx, strings.Repeat("€", storage.MaxValue/3+p.random.IntN(1000)))
			return nil
		})
	}
}
