package d1

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// ErrQueryLimit means that a handle has made all the queries that one invocation may. The refused
// query was not sent.
var ErrQueryLimit = errors.New("this invocation has used up its D1 queries; the next one carries on")

const (
	maxAttempts = 3
	// partingQueries are kept back for Release, so that the next owner need not wait out the lease.
	partingQueries = 2
)

// budget is an executor that counts queries, and repeats those that are safe to repeat. A commit
// is not: its first try might land after a later commit and undo it.
type budget struct {
	exec Executor
	left atomic.Int64
}

func newBudget(exec Executor, queries int) *budget {
	b := &budget{exec: exec}
	b.left.Store(int64(queries))
	return b
}

type (
	repeatableKey struct{}
	partingKey    struct{}
)

// repeatable marks the writes under ctx as safe to send again.
func repeatable(ctx context.Context) context.Context {
	return context.WithValue(ctx, repeatableKey{}, true)
}

// parting also lets them use the queries that are kept back.
func parting(ctx context.Context) context.Context {
	return context.WithValue(repeatable(ctx), partingKey{}, true)
}

func (b *budget) Exec(ctx context.Context, q *Query) ([][]byte, error) {
	var floor int64 = partingQueries
	if ctx.Value(partingKey{}) != nil {
		floor = 0
	}
	for attempt := 1; ; attempt++ {
		if b.left.Add(-1) < floor {
			b.left.Add(1)
			return nil, ErrQueryLimit
		}
		cells, err := b.exec.Exec(ctx, q)
		if !transient(err) || attempt == maxAttempts || q.Write && ctx.Value(repeatableKey{}) == nil {
			return cells, err
		}
		if err := pause(ctx, time.Duration(attempt)*50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
