package storagetest

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/perdure/perdure/storage"
)

var (
	// ErrInjected is the error of an operation that a [Faulty] store made fail.
	ErrInjected = errors.New("an injected storage fault")
	// ErrCrashed is the error of every operation from a crash on.
	ErrCrashed = errors.New("the process has crashed")
)

// Fault is what happens to one operation.
type Fault int

const (
	// None lets the operation through.
	None Fault = iota
	// FailBefore reports an error and does nothing.
	FailBefore
	// FailAfter does the operation and reports an error, as when the reply is lost.
	FailAfter
	// LandLate reports an error, and does the operation just before the next claim.
	LandLate
	// LandAfterClaim is like LandLate, but comes just after the next claim, which must fence a commit.
	LandAfterClaim
	// CrashBefore closes the handle without doing the operation.
	CrashBefore
	// CrashAfter does the operation and closes the handle before the caller hears of it.
	CrashAfter
)

// Op describes an operation that is about to run.
type Op struct {
	// Method is the name of the [storage.Store] method, such as "Commit".
	Method string
	// N counts all operations and Nth those of this method, both from 1.
	N, Nth int
	// Batch is set for a commit.
	Batch *storage.Batch
}

// Plan chooses the fault for each operation. It is called for one operation at a time.
type Plan func(Op) Fault

// Nth is the plan that gives the nth call of method, counted from 1, the fault.
func Nth(method string, n int, fault Fault) Plan {
	return func(op Op) Fault {
		if op.Method == method && op.Nth == n {
			return fault
		}
		return None
	}
}

// Faulty is a [storage.Store] that fails as its plan says.
type Faulty struct {
	inner   storage.Store
	crashed chan struct{}
	crash   sync.Once

	mu     sync.Mutex
	plan   Plan
	counts map[string]int
	held   []heldOp
}

type heldOp struct {
	fault Fault
	run   func(context.Context) error
}

// NewFaulty wraps a handle. A nil plan injects nothing.
func NewFaulty(s storage.Store, plan Plan) *Faulty {
	return &Faulty{inner: s, plan: plan, crashed: make(chan struct{}), counts: map[string]int{}}
}

// SetPlan replaces the plan. The counts carry on.
func (f *Faulty) SetPlan(plan Plan) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.plan = plan
}

// Count says how often method was called, or any method if it is empty.
func (f *Faulty) Count(method string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.counts[method]
}

// Crash closes the handle, which frees its lock, and makes every later operation fail.
func (f *Faulty) Crash() {
	f.crash.Do(func() {
		_ = f.inner.Close() // a dead process hears no errors
		close(f.crashed)
	})
}

// Crashed is closed once the store has crashed.
func (f *Faulty) Crashed() <-chan struct{} { return f.crashed }

// land does the operations that were held back. Nobody waits for their outcome any more.
func (f *Faulty) land(ctx context.Context, fault Fault) {
	f.mu.Lock()
	held := f.held
	f.held = slices.DeleteFunc(slices.Clone(held), func(op heldOp) bool { return op.fault == fault })
	f.mu.Unlock()
	for _, op := range held {
		if op.fault == fault {
			_ = op.run(ctx)
		}
	}
}

// do runs an operation under the plan. It returns the result only if the caller may see it.
func do[R any](ctx context.Context, f *Faulty, op Op, run func(context.Context) (R, error)) (none R, _ error) {
	select {
	case <-f.crashed:
		return none, ErrCrashed
	default:
	}
	unheard := func(ctx context.Context) error {
		_, err := run(ctx)
		return err
	}
	switch fault := f.choose(op, unheard); fault {
	case None:
		return run(ctx)
	case FailAfter:
		_ = unheard(ctx)
	case CrashAfter:
		_ = unheard(ctx)
		fallthrough
	case CrashBefore:
		f.Crash()
		return none, ErrCrashed
	}
	return none, ErrInjected
}

func (f *Faulty) choose(op Op, run func(context.Context) error) Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.counts[""]++
	f.counts[op.Method]++
	op.N, op.Nth = f.counts[""], f.counts[op.Method]
	if f.plan == nil {
		return None
	}
	fault := f.plan(op)
	if fault == LandLate || fault == LandAfterClaim {
		f.held = append(f.held, heldOp{fault, run})
	}
	return fault
}

func (f *Faulty) doWrite(ctx context.Context, op Op, run func(context.Context) error) error {
	_, err := do(ctx, f, op, func(ctx context.Context) (struct{}, error) { return struct{}{}, run(ctx) })
	return err
}

// Head implements [storage.Store].
func (f *Faulty) Head(ctx context.Context) (storage.Head, error) {
	return do(ctx, f, Op{Method: "Head"}, f.inner.Head)
}

// Get implements [storage.Store].
func (f *Faulty) Get(ctx context.Context, key string) ([]byte, error) {
	return do(ctx, f, Op{Method: "Get"}, func(ctx context.Context) ([]byte, error) { return f.inner.Get(ctx, key) })
}

// Scan implements [storage.Store].
func (f *Faulty) Scan(ctx context.Context, s storage.Scan) ([]storage.Row, bool, error) {
	type page struct {
		rows []storage.Row
		more bool
	}
	p, err := do(ctx, f, Op{Method: "Scan"}, func(ctx context.Context) (p page, err error) {
		p.rows, p.more, err = f.inner.Scan(ctx, s)
		return p, err
	})
	return p.rows, p.more, err
}

// Claim implements [storage.Store].
func (f *Faulty) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	return do(ctx, f, Op{Method: "Claim"}, func(ctx context.Context) (storage.Head, error) {
		f.land(ctx, LandLate)
		head, err := f.inner.Claim(ctx, c)
		f.land(ctx, LandAfterClaim)
		return head, err
	})
}

// Commit implements [storage.Store].
func (f *Faulty) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	kept := *b // the caller may reuse its batch before a late one lands
	kept.Clears, kept.Deletes, kept.Puts = slices.Clone(b.Clears), slices.Clone(b.Deletes), slices.Clone(b.Puts)
	for i, row := range kept.Puts {
		kept.Puts[i].Value = bytes.Clone(row.Value)
	}
	return f.doWrite(ctx, Op{Method: "Commit", Batch: &kept}, func(ctx context.Context) error { return f.inner.Commit(ctx, epoch, &kept) })
}

// Post implements [storage.Store].
func (f *Faulty) Post(ctx context.Context, key string, value []byte) error {
	value = bytes.Clone(value)
	return f.doWrite(ctx, Op{Method: "Post"}, func(ctx context.Context) error { return f.inner.Post(ctx, key, value) })
}

// Release implements [storage.Store].
func (f *Faulty) Release(ctx context.Context, epoch storage.Epoch) error {
	return f.doWrite(ctx, Op{Method: "Release"}, func(ctx context.Context) error { return f.inner.Release(ctx, epoch) })
}

// Close implements [storage.Store].
func (f *Faulty) Close() error { return f.inner.Close() }
