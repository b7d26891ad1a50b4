package core

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/perdure/perdure/durable"
)

// Budget bounds spending, which is checked before each model request and includes retries,
// compaction and subagents. A zero field takes the default, and a negative one means no limit.
type Budget struct {
	// Turns counts model requests.
	Turns int64 `json:"turns,omitempty"`
	// Tokens counts input and output, cached or not.
	Tokens int64 `json:"tokens,omitempty"`
	// USD counts only the requests whose price is known.
	USD float64 `json:"usd,omitempty"`
	// Seconds counts time at work. Waiting for a person, a signal or a deadline is free.
	Seconds float64 `json:"seconds,omitempty"`
}

var (
	defaultBudget      = Budget{Turns: 1000, Tokens: 200e6, USD: 50, Seconds: 12 * 3600}
	defaultDailyBudget = Budget{Turns: 20_000, Tokens: 2e9, USD: 200, Seconds: 1000 * 3600}
)

func (b Budget) or(d Budget) Budget {
	return Budget{cmp.Or(b.Turns, d.Turns), cmp.Or(b.Tokens, d.Tokens), cmp.Or(b.USD, d.USD), cmp.Or(b.Seconds, d.Seconds)}
}

func (b Budget) lower(by Budget) Budget {
	return Budget{lower(b.Turns, by.Turns), lower(b.Tokens, by.Tokens), lower(b.USD, by.USD), lower(b.Seconds, by.Seconds)}
}

func lower[N int64 | float64](limit, by N) N {
	if by > 0 && (limit < 0 || by < limit) {
		return by
	}
	return limit
}

// usedUp names the limit that spend has reached, or returns nil.
func (b Budget) usedUp(whose string, spend Spend) error {
	var limit string
	switch {
	case b.Turns > 0 && spend.Turns >= b.Turns:
		limit = fmt.Sprintf("%d turns", b.Turns)
	case b.Tokens > 0 && spend.Input+spend.Output >= b.Tokens:
		limit = fmt.Sprintf("%d tokens", b.Tokens)
	case b.USD > 0 && spend.Cost.USD >= b.USD:
		limit = fmt.Sprintf("$%g", b.USD)
	case b.Seconds > 0 && spend.Seconds >= b.Seconds:
		limit = fmt.Sprintf("%g seconds", b.Seconds)
	default:
		return nil
	}
	return fmt.Errorf("the %s budget of %s is used up", whose, limit)
}

// outOfTime is a run's budget of that many seconds, used up. It is worded only if it is read.
type outOfTime float64

func (s outOfTime) Error() string {
	return Budget{Seconds: float64(s)}.usedUp("run's", Spend{Seconds: float64(s)}).Error()
}

// Allowance is spending beside its budget.
type Allowance struct {
	Spend  Spend  `json:"spend"`
	Budget Budget `json:"budget"`
}

// dayRecord is what the space has spent on one UTC day.
type dayRecord struct {
	Day   int64 `json:"day"`
	Spend Spend `json:"spend"`
}

func today(now time.Time) int64 { return now.Unix() / 86400 }

// A clock that jumps back must not grant a new day, so only a later day starts afresh.
func spentToday(tx *durable.Tx) Spend {
	if day, _ := dayDoc.Get(tx); day.Day >= today(tx.Now()) {
		return day.Spend
	}
	return Spend{}
}

// Today returns what the space has spent in the current UTC day.
func (s *Space) Today(ctx context.Context) (Allowance, error) {
	a := Allowance{Budget: s.cfg.Agent.DailyBudget}
	err := s.engine.View(ctx, func(tx *durable.Tx) error {
		a.Spend = spentToday(tx)
		return nil
	})
	return a, err
}

// poolRecord is the budget that a run shares with all that it causes. A run that causes nothing has
// none, and keeps its spending in its own checkpoint.
type poolRecord Allowance

type poolRef struct {
	Scope string `json:"scope"`
	Key   string `json:"key"`
}

func (p *poolRef) get(tx *durable.Tx) (poolRecord, bool) {
	if p == nil {
		return poolRecord{}, false
	}
	return poolDocs.At(p.Key).Get(tx.In(p.Scope))
}

// checkShared checks the budgets that are not one run's alone.
func (s *Space) checkShared(tx *durable.Tx, ref *poolRef) error {
	if pool, ok := ref.get(tx); ok {
		if err := pool.Budget.usedUp("run's", pool.Spend); err != nil {
			return err
		}
	}
	return s.cfg.Agent.DailyBudget.usedUp("space's daily", spentToday(tx))
}

func chargeShared(tx *durable.Tx, ref *poolRef, spend Spend) {
	day, _ := dayDoc.Get(tx)
	if now := today(tx.Now()); day.Day < now {
		day = dayRecord{Day: now}
	}
	day.Spend = day.Spend.Add(spend)
	dayDoc.Set(tx, day)
	if pool, ok := ref.get(tx); ok {
		pool.Spend = pool.Spend.Add(spend)
		poolDocs.At(ref.Key).Set(tx.In(ref.Scope), pool)
	}
}
