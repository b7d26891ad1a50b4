//go:build !wasip1

package runner

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/runner/internal/journal"
	"github.com/perdure/perdure/runner/internal/record"
)

const (
	maxCallback      = 1024 // bytes
	callbackLook     = 100 * time.Millisecond
	callbackAttempts = 6 // with pauses that double from a second
	callbackTimeout  = 30 * time.Second
)

// callbacks tells harnesses that have stopped waiting for a command when it ends. A callback is
// only a hint to ask again: one that is lost, or comes twice, does no harm.
type callbacks struct {
	runner  *Runner
	client  *nethttp.Client
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	attached map[env.ID]int
	watched  map[env.ID]bool
}

func newCallbacks(r *Runner) *callbacks {
	c := &callbacks{runner: r, client: nethttp.NewClient(nethttp.Options{}), attached: map[env.ID]int{}, watched: map[env.ID]bool{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *callbacks) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.running.Wait()
	c.client.CloseIdleConnections()
}

// attach notes that a caller waits on an operation, until it calls detach with how that went.
func (c *callbacks) attach(id env.ID) (detach func(*operation, error)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attached[id]++
	return func(o *operation, err error) {
		wanted := !o.Inherited && (o.Callback != "" && o.Kind == env.KindBash || o.state.Callback != "")
		if wanted && err == nil && !o.state.Called {
			_ = o.record.Add(record.State{Called: true}) // the caller has its result
		}
		c.mu.Lock()
		if c.attached[id]--; c.attached[id] == 0 {
			delete(c.attached, id)
		}
		c.mu.Unlock()
		if wanted && (errors.Is(err, env.ErrRunning) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
			c.watch(id)
		}
	}
}

// resume takes up the callbacks that an earlier runner still owed.
func (c *callbacks) resume() {
	ids, _ := c.runner.journal.List() // the harness's alarm is the fallback
	for _, id := range ids {
		if rec, err := c.runner.journal.Open(id, 0); err == nil {
			if state, _ := rec.Load(); state.Callback != "" && !state.Called {
				c.watch(id)
			}
			_ = rec.Close()
		}
	}
}

func (c *callbacks) watch(id env.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.watched[id] || c.ctx.Err() != nil {
		return
	}
	c.watched[id] = true
	c.running.Go(func() {
		if err := c.deliver(id); err != nil && c.ctx.Err() == nil {
			c.runner.config.Log.Warn("could not call back at the end of a command", "operation", journal.Name(id), "error", err)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.watched, id)
	})
}

func (c *callbacks) deliver(id env.ID) error {
	rec, err := c.runner.journal.Open(id, 0)
	if err != nil {
		return nil // released meanwhile
	}
	defer func() { _ = rec.Close() }()
	for !c.unattended(id, rec) {
		if !c.sleep(callbackLook) {
			return nil
		}
	}
	for attempt := 1; ; attempt++ {
		state, err := rec.Load()
		if err != nil || state.Called || state.Callback == "" {
			return err
		}
		again, err := c.post(state.Callback)
		if c.ctx.Err() != nil {
			return nil
		}
		if !again || attempt == callbackAttempts {
			return errors.Join(err, rec.Add(record.State{Called: true}))
		}
		c.sleep(time.Second << (attempt - 1))
	}
}

// unattended reports whether the command has ended, well or not, and no caller waits on it.
func (c *callbacks) unattended(id env.ID, rec record.Record) bool {
	c.mu.Lock()
	attached := c.attached[id] > 0
	c.mu.Unlock()
	if attached {
		return false
	}
	ended, err := record.TryLock(rec.File)
	if ended {
		record.Unlock(rec.File)
	}
	return ended || err != nil
}

func (c *callbacks) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.ctx.Done():
		return false
	}
}

// post keeps the URL out of its errors, since it may hold a secret.
func (c *callbacks) post(address string) (again bool, err error) {
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return false, errors.New("the callback is not an http or https URL")
	}
	ctx, cancel := context.WithTimeout(c.ctx, callbackTimeout)
	defer cancel()
	response, err := c.client.Do(ctx, &fetch.Request{Method: "POST", URL: address})
	if err != nil {
		return true, fmt.Errorf("%s did not answer", u.Host)
	}
	_ = response.Body.Close()
	if response.Status >= 300 {
		return response.Status >= 500 || response.Status == 429, fmt.Errorf("%s answered %d", u.Host, response.Status)
	}
	return false, nil
}
