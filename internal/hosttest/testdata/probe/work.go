//go:build wasip1

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/storage"
)

var internals = durable.Internals(friend.Key{})

// A job sleeps, takes steps, calls a URL, and then counts itself as finished.
type plan struct {
	SleepMs, Steps int
	URL            string
}

type (
	run   = durable.Run[plan, bool]
	begin struct{}
	step  struct{ Taken int }
)

var (
	finished = durable.NewDocument[int]("finished", 1)
	job      = durable.NewTask(durable.Def[plan, bool]{
		Name: "job", Start: begin{}, Phases: durable.Phases[plan, bool]{"begin": begin{}, "step": step{}},
	})
)

func (begin) Run(_ context.Context, r *run) durable.Next {
	if r.Input.SleepMs > 0 {
		return r.Sleep(time.Duration(r.Input.SleepMs)*time.Millisecond, step{})
	}
	return r.Goto(step{})
}

func (s step) Run(ctx context.Context, r *run) durable.Next {
	if s.Taken < r.Input.Steps {
		return r.Goto(step{s.Taken + 1})
	}
	if r.Input.URL != "" {
		resp, err := fetch.Do(ctx, &fetch.Request{URL: r.Input.URL})
		if err != nil {
			return r.Retry(err)
		}
		resp.Body.Close()
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		*finished.Edit(tx)++
		return r.Done(true)
	})
}

func work(ctx context.Context, e *durable.Engine, r request, name string) error {
	switch name {
	case "job":
		_, err := job.Start(ctx, e, plan{r.number("sleep"), r.number("steps"), r.query.Get("url")})
		return err
	case "check":
		if err := internals.HoldCommits(ctx, e, func(store storage.Store) error { return durable.Check(ctx, store) }); err != nil {
			return err
		}
		return r.say(`{"problems":[]}`)
	case "finished":
		// A long poll: it answers once the count has reached ?count, or after ?wait seconds.
		seconds, _ := strconv.ParseFloat(r.query.Get("wait"), 64)
		timer := time.NewTimer(time.Duration(seconds * float64(time.Second)))
		defer timer.Stop()
		count, err := watch(ctx, e, timer.C, func(count int) bool { return count < r.number("count") })
		return errors.Join(err, r.say(count))
	case "events":
		r.Start(200, fetch.Header{"content-type": "text/event-stream"})
		seen, err := strconv.Atoi(r.Header["last-event-id"])
		if err != nil {
			seen = -1
		}
		_, err = watch(ctx, e, nil, func(count int) bool {
			for ; seen < count; seen++ {
				_ = r.say(fmt.Sprintf("id: %d\ndata: finished %[1]d\n\n", seen+1))
			}
			return true
		})
		return err
	}
	return fmt.Errorf("no route %q", name)
}

func watch(ctx context.Context, e *durable.Engine, timeout <-chan time.Time, goOn func(count int) bool) (count int, err error) {
	w := internals.NewWatcher()
	defer w.Stop()
	expired := make(chan struct{})
	go func() {
		select {
		case <-timeout:
			close(expired)
		case <-ctx.Done():
		}
	}()
	for again := true; again && err == nil; again, err = w.Wait(ctx, expired) {
		err = w.View(ctx, e, func(tx *durable.Tx) error {
			count, _ = finished.Get(tx)
			return nil
		})
		if err != nil || !goOn(count) {
			break
		}
	}
	return count, err
}
