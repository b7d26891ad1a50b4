package core_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/virtual"
	"github.com/perdure/perdure/model/scripted"
)

// halting fails the first try of each operation, which come one at a time.
type halting struct {
	env.Env
	failure error
	tries   atomic.Int64
}

func (s *halting) Do(ctx context.Context, op env.Op, output func(string)) (env.Result, error) {
	if s.tries.Add(1)%2 == 1 {
		return env.Result{}, s.failure
	}
	return s.Env.Do(ctx, op, output)
}

// Each of a call's operations waits once: for a runner that is briefly away, or for a long command.
func TestAWaitForTheRunnerDoesNotCountAgainstTheNextOperation(t *testing.T) {
	const operations, between = 8, 48 * time.Hour
	patient := tool("patient", func(ctx context.Context, call *core.Call) (string, error) {
		for range operations {
			if _, err := call.Do(ctx, env.Write{Path: "file"}); err != nil {
				return "", err
			}
			if err := call.Sleep(ctx, between); err != nil {
				return "", err
			}
		}
		return "all written", nil
	}).Safe()
	for _, failure := range []error{env.ErrUnreachable, env.ErrRunning} {
		cfg := core.Config{Agent: agentWith(patient), Park: time.Second, Env: func(e *durable.Engine) env.Env {
			return &halting{Env: virtual.New(e), failure: failure}
		}}
		withConfig(t, cfg, scripted.New(scripted.Call("patient", "{}"), scripted.Echo()), func(r *rig) {
			began := time.Now()
			assert.Equal(t, "all written", r.ask("go"), failure)
			assert.Less(t, time.Since(began), operations*(between+2*time.Second), failure)
		})
	}
}
