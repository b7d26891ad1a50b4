package hosted

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/sqlport"
	"github.com/perdure/perdure/storage/d1"
)

const (
	// closingQueries is what an engine needs to stop in good order.
	closingQueries = 8
	// dueAtOnce is the most spaces that one cron trigger is told of.
	dueAtOnce = 500
)

// lease is one invocation's hold on a space in a shared database.
type lease struct {
	exec      d1.Executor
	store     *d1.SharedStore
	exhausted func()
	// outOfQueries is exhausted, with the reason.
	outOfQueries func()
	commits      chan struct{}
}

// newLease calls exhausted once, when the invocation's queries are nearly used up.
func newLease(exec d1.Executor, s host.Settings, log *slog.Logger, exhausted func()) (*lease, error) {
	queries, err := wholeNumber(s.Vars, "PERDURE_D1_QUERIES")
	if err != nil {
		return nil, err
	}
	seconds, err := wholeNumber(s.Vars, "PERDURE_D1_LEASE")
	if err != nil {
		return nil, err
	}
	l := &lease{exec: exec, exhausted: sync.OnceFunc(exhausted), commits: make(chan struct{}, 1)}
	l.outOfQueries = sync.OnceFunc(func() {
		log.Info("the invocation's queries are used up; the next request or cron trigger carries on")
		l.exhausted()
	})
	l.store, err = d1.Shared(l, d1.SharedOptions{Space: s.Space, MaxQueries: queries, Lease: time.Duration(seconds) * time.Second})
	return l, err
}

// wholeNumber reads a setting, and gives zero if it is not set.
func wholeNumber(vars map[string]string, name string) (int, error) {
	if vars[name] == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(vars[name], 10, 32)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf("%s must be a positive whole number, not %.40q", name, vars[name])
	}
	return int(n), nil
}

func (l *lease) Exec(ctx context.Context, q *d1.Query) ([][]byte, error) {
	if l.store.QueriesLeft() <= closingQueries {
		l.outOfQueries()
	}
	return l.exec.Exec(ctx, q)
}

func (l *lease) committed() {
	select {
	case l.commits <- struct{}{}:
	default:
	}
}

// keep renews the lease while the engine works and gives it back whenever the engine rests, so that
// the next invocation need not go through the inbox.
func (l *lease) keep(engine *durable.Engine, log *slog.Logger) {
	ctx, cancel := context.WithCancel(context.Background())
	report := func(what string, err error) {
		if err != nil && engine.Err() == nil {
			log.Warn(what, "error", err)
		}
	}
	go func() {
		defer cancel()
		for {
			select {
			case <-l.commits:
				report("could not give the space back", engine.Release(ctx))
			case <-engine.Done():
				return
			}
		}
	}()
	go func() {
		err := l.store.Keep(ctx, func() { report("could not apply the inbox", engine.Wake(ctx)) })
		if !errors.Is(err, context.Canceled) {
			// Another owner may be at work by now, so this one must start nothing more.
			report("lost the space's lease", err)
			l.exhausted()
		}
	}()
}

func (s *Space[T]) due(ctx context.Context, _ []byte) ([]byte, error) {
	names, err := d1.Due(ctx, sqlport.Executor{Host: s.guest}, dueAtOnce)
	return []byte(strings.Join(names, "\n")), err
}
