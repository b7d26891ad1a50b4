package sim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/storage/memory"
)

var internals = durable.Internals(friend.Key{})

var conversations = []string{"a", "b", "c"}

// play makes a fault strike or lie in wait, or starts a client.
func (w *world) play(s Step) {
	switch s.Do {
	case "store", "read", "network", "model":
		// Three failures in a row are more than a commit rides out.
		w.arm(s.Do, fault{after: s.N, times: 1 + s.Variant/6*2, variant: s.Variant})
	case "wake":
		w.arm(s.Do, fault{after: s.N / 4, times: 1, variant: s.Variant})
		w.ledger.count("fault: wake early")
		w.spawn(w.wake)
	case "clock":
		w.ledger.count("fault: clock jump")
		w.skew.Add(int64([...]time.Duration{10 * time.Second, -10 * time.Second, 2 * time.Hour, -10 * time.Minute}[s.Variant%4]))
	case "outage":
		w.ledger.count("fault: runner away")
		w.runner.mu.Lock()
		w.runner.awayUntil = time.Now().Add(time.Duration(1+s.Variant*s.Variant) * time.Second)
		w.runner.mu.Unlock()
	case "wipe":
		w.ledger.count(runnerReplaced)
		w.runner.wipe()
	case "kill":
		w.spawn(func() { w.kill(s) })
	case "owner":
		w.spawn(w.usurp)
	default:
		w.spawn(func() { w.client(s) })
	}
}

func (w *world) kill(s Step) {
	slot := s.N % w.slotsInUse()
	if h := w.host(slot); h != nil && s.Variant%4 == 3 {
		w.ledger.count("fault: orderly restart")
		_ = h.Close()
	} else if h != nil {
		w.ledger.count("fault: kill")
		h.store.Crash()
	}
	w.host(slot)
}

// usurp lets the owner's lock lapse and has another host claim, while the first runs on.
func (w *world) usurp() {
	w.ledger.count("fault: second owner")
	w.mu.Lock()
	w.slots[0], w.slots[1] = w.slots[1], w.slots[0]
	if w.Platform != "shared" {
		w.slots[0] = nil
	}
	w.mu.Unlock()
	w.data.Expire()
	if h := w.host(0); h != nil {
		_ = h.Engine().Update(w.ctx, func(*durable.Tx) error { return nil }) // or a later client claims
	}
}

func (w *world) client(s Step) {
	ctx, cancel := context.WithTimeout(w.ctx, 2*time.Minute)
	defer cancel()
	h := w.host(w.roll(w.slotsInUse()))
	w.mu.Lock()
	if stale := w.slots[1]; w.Platform != "shared" && stale != nil && stale.Engine().Err() == nil && s.Variant%2 == 1 {
		h = stale
	}
	w.mu.Unlock()
	if h == nil {
		return
	}
	c := &client{world: w, host: h, ctx: ctx, posts: h.store.Count("Post"), conv: h.Conversation(conversations[s.N%len(conversations)])}
	err := c.do(s)
	if w.ledger.trace("%s %d ends: %v", s.Do, s.N, err); err == nil {
		w.ledger.count("done: " + s.Do)
	}
	if w.Platform == "shared" && s.Variant%3 == 0 {
		_ = h.Engine().Release(ctx) // a lease that is not given back is kept
	}
}

// client is one request of a person or a program.
type client struct {
	*world
	host  *host
	ctx   context.Context
	conv  *core.Conversation
	posts int
}

// direct reports whether the request cannot have gone through the inbox, where it takes effect later.
func (c *client) direct() bool { return c.host.store.Count("Post") == c.posts }

var errNothing = errors.New("there is nothing to do it to")

func (c *client) do(s Step) error {
	l, engine := c.ledger, c.host.Engine()
	switch s.Do {
	case "send":
		return c.send(l.newMessage(c.conv.Name(), s.Plan, [...]core.WhenBusy{core.FollowUp, core.Steer, core.FollowUp, core.Reject}[s.Variant%4]))
	case "resend":
		return c.send(pick(l, &l.messages, s.N))
	case "withdraw":
		return c.withdraw(pick(l, &l.messages, s.N/4))
	case "answer":
		return c.answer(s.N, s.Variant%3 != 2)
	case "abort":
		before := l.acknowledged(c.conv.Name(), false)
		err := c.conv.Abort(c.ctx)
		if err == nil && c.direct() {
			l.aborted(before)
		}
		return err
	case "erase":
		before := l.acknowledged(c.conv.Name(), true)
		_, err := c.conv.Erase(c.ctx)
		if err == nil {
			l.note(func() { l.erased = append(l.erased, before...) })
		}
		return err
	case "fork":
		l.note(func() { l.forked[c.conv.Name()] = true })
		_, err := c.conv.Fork(c.ctx, conversations[(s.N+1)%len(conversations)], int64(s.Variant/2))
		return err
	case "prune":
		for _, name := range conversations {
			l.acknowledged(name, true)
		}
		l.note(func() { l.pruned = true })
		_, err := c.host.Prune(c.ctx, core.PruneOptions{OlderThan: time.Duration(s.N) * time.Second, History: s.Variant%3 > 0})
		return err
	case "reset":
		return c.conv.Reset(c.ctx)
	case "compact":
		return c.conv.Compact(c.ctx, "")
	case "watch":
		return c.watch()
	case "task":
		t := l.newTask()
		ref, err := sagaTask().Start(c.ctx, engine, saga{Tag: t.tag, Signal: true})
		l.note(func() { t.id, t.started = ref.ID, err == nil })
		return err
	case "signal", "abort task":
		return c.touchTask(pick(l, &l.tasks, s.N), s.Do == "signal")
	case "export":
		return c.export()
	default:
		m, err := internals.Freeze(c.ctx, engine, "nowhere")
		if time.Sleep(time.Duration(s.Variant*s.Variant) * 100 * time.Millisecond); err == nil {
			_, err = internals.CancelMove(c.ctx, engine, m.ID)
		}
		return err
	}
}

func (c *client) send(m *message) error {
	if m == nil {
		return errNothing
	}
	began := c.ledger.tick()
	text := m.tag + " " + strings.Repeat("padding ", 100)
	sub, err := c.host.Conversation(m.conversation).Send(c.ctx, core.Input{Text: text, RequestID: m.tag, WhenBusy: m.whenBusy})
	c.ledger.sent(m, sub, began, c.direct())
	return err
}

func (c *client) withdraw(m *message) error {
	var id string
	if m != nil {
		c.ledger.note(func() { id = m.submission })
	}
	err := c.host.Submission(id).Withdraw(c.ctx)
	if err == nil && c.direct() {
		c.ledger.note(func() { m.withdrawn = true })
	}
	return err
}

func (c *client) answer(n int, approve bool) error {
	questions, err := c.host.Questions(c.ctx)
	if len(questions) == 0 {
		return errors.Join(err, errNothing)
	}
	q := questions[n%len(questions)]
	if approve {
		c.ledger.note(func() { c.ledger.approved[tagIn(q.Args)] = true })
	}
	err = c.host.Answer(c.ctx, q.ID, core.Answer{Approve: approve})
	if err == nil && c.direct() {
		c.ledger.answered(tagIn(q.Args), approve)
	}
	return err
}

func (c *client) watch() error {
	ctx, cancel := context.WithTimeout(c.ctx, 20*time.Second)
	defer cancel()
	var last int64
	for u, err := range c.conv.Watch(ctx, core.WatchOptions{}) {
		if err != nil {
			break
		}
		if u.Reset {
			last = 0
		}
		for _, e := range u.Entries {
			c.ledger.shown(e, last)
			last = e.Position
		}
	}
	return nil
}

func (c *client) touchTask(t *task, signal bool) error {
	var id durable.ID
	if t != nil {
		c.ledger.note(func() { id, t.aborted = t.id, t.aborted || !signal })
	}
	if !signal {
		return c.host.Engine().Update(c.ctx, func(tx *durable.Tx) error { tx.Abort(id, "aborted"); return nil })
	}
	err := goSignal.Send(c.ctx, c.host.Engine(), id, 1)
	if err == nil {
		c.ledger.note(func() { t.signalled = true })
	}
	return err
}

// export copies the space in the thick of its work. The copy must be whole.
func (c *client) export() error {
	var archive bytes.Buffer
	if err := c.host.Export(c.ctx, &archive); err != nil {
		return err
	}
	data := memory.New()
	other, err := core.Open(c.world.ctx, core.Config{Agent: c.agent(), Store: data, Models: core.OneModel(c.model(c.host)), Engine: durable.Options{Passive: true}})
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(c.ctx)
	if err := errors.Join(other.Import(ctx, &archive), other.Close(), core.Check(ctx, data.Reopen())); err != nil {
		c.ledger.note(func() { c.ledger.breach(CanMove, "%v", err) })
		return fmt.Errorf("the copy: %w", err)
	}
	return nil
}
