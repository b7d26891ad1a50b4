// Package storagetest holds a back end to the storage contract, and injects faults into one. It
// does not import package testing, so the same cases run inside a Wasm module on a real host.
package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/perdure/perdure/storage"
)

// Backend is one new, empty store under test. Each case needs its own.
type Backend struct {
	// Open returns another handle on the store, not wrapped by [storage.Split]. The case closes it.
	Open func() (storage.Store, error)
	// Exclusive says that a live owner's lock or lease refuses other handles. Without it, as in a
	// Durable Object, every claim succeeds.
	Exclusive bool
}

// Case is one part of the contract.
type Case struct {
	Name string
	run  func(*trial)
}

// Cases lists the whole suite.
func Cases() []Case {
	return []Case{
		{"a new store is empty", newStoreIsEmpty},
		{"values read back identical", valuesReadBack},
		{"keys sort as bytes", keysSortAsBytes},
		{"a batch applies in order and may be repeated", batchOrder},
		{"a batch of thousands of rows", wideBatch},
		{"a bad row refuses the whole batch", badRowRefusesBatch},
		{"pages are bounded", pagesAreBounded},
		{"values are not shared with the caller", valuesAreCopied},
		{"the wake time follows the last commit", wakeFollowsCommits},
		{"a stale epoch writes nothing", staleEpochIsFenced},
		{"one owner at a time", oneOwner},
		{"renewing needs the last claim", renewIsConditional},
		{"the inbox keeps the first value and holds the owner", inbox},
		{"concurrent use", concurrentUse},
		{"large values are split and leave nothing behind", splitValues},
		{"large inbox values", splitInbox},
		{"a random history matches a map", func(t *trial) { t.history(1, 150) }},
	}
}

// History is a case that makes the given number of random steps and compares each with a plain map.
// The same seed gives the same steps.
func History(seed uint64, steps int) Case {
	return Case{fmt.Sprintf("history %d", seed), func(t *trial) { t.history(seed, steps) }}
}

// Check runs the case on b and returns the first breach of the contract that it finds.
func (c Case) Check(ctx context.Context, b Backend) (err error) {
	t := &trial{ctx: ctx, Backend: b}
	defer func() {
		switch r := recover().(type) {
		case nil:
		case breach:
			err = r.error
		default:
			panic(r)
		}
		for _, s := range t.handles {
			err = errors.Join(err, s.Close())
		}
	}()
	c.run(t)
	t.intact()
	return nil
}

// T is what [Run] needs of *testing.T.
type T[Self any] interface {
	Run(name string, f func(Self)) bool
	Context() context.Context
	Fatal(args ...any)
}

// Run runs every case as a subtest of t, a *testing.T, each on a store from newBackend.
func Run[Self T[Self]](t Self, newBackend func(Self) Backend) {
	for _, c := range Cases() {
		t.Run(c.Name, func(t Self) {
			if err := c.Check(t.Context(), newBackend(t)); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// breach carries a failed check up to [Case.Check].
type breach struct{ error }

// trial is one run of a case.
type trial struct {
	Backend
	ctx     context.Context
	handles []storage.Store
	// where is put before each message, to place a step in a long history.
	where string
	// splits says that the case writes through [storage.Split]. Otherwise a value may only look like a stub.
	splits bool
}

func (t *trial) expect(ok bool, format string, args ...any) {
	if !ok {
		panic(breach{errors.New(t.where + fmt.Sprintf(format, args...))})
	}
}

// gives checks that what was done failed with want, or succeeded if want is nil.
func (t *trial) gives(err, want error, what string) {
	t.expect(errors.Is(err, want), "%s gave the error %v; want %v", what, err, want)
}

func (t *trial) open() storage.Store {
	s, err := t.Open()
	t.gives(err, nil, "opening")
	t.handles = append(t.handles, s)
	return s
}

func (t *trial) split(s storage.Store) storage.Store {
	t.splits = true
	return storage.Split(s)
}

// owner is a handle with the epoch of its claim.
type owner struct {
	storage.Store
	epoch storage.Epoch
}

func (t *trial) claim(s storage.Store, name string) owner {
	head, err := s.Claim(t.ctx, storage.Claim{Owner: name})
	t.gives(err, nil, "the claim of "+name)
	return owner{s, head.Epoch}
}

func (t *trial) commit(o owner, b storage.Batch) {
	t.gives(o.Commit(t.ctx, o.epoch, &b), nil, "a commit")
}

func (t *trial) release(o owner) { t.gives(o.Release(t.ctx, o.epoch), nil, "a release") }

func (t *trial) holds(s storage.Store, key string, want []byte) {
	got, err := s.Get(t.ctx, key)
	t.gives(err, nil, "a get")
	t.expect(bytes.Equal(got, want) && (got == nil) == (want == nil),
		"%.60q holds %d bytes, %.60q; want %d, %.60q", key, len(got), got, len(want), want)
}

func (t *trial) headIs(s storage.Store, want storage.Head) {
	got, err := s.Head(t.ctx)
	t.gives(err, nil, "reading the head")
	t.expect(got == want, "the head is %+v; want %+v", got, want)
}

// everything includes the keys of pieces.
var everything = storage.Range{Start: "", End: "\x7f"}

func (t *trial) scanGives(s storage.Store, scan storage.Scan, want []storage.Row) {
	var got []storage.Row
	for row, err := range storage.All(t.ctx, s, scan) {
		t.gives(err, nil, "a scan")
		got = append(got, row)
	}
	t.sameRows(got, want, scan)
}

func (t *trial) sameRows(got, want []storage.Row, scan storage.Scan) {
	for i := range min(len(got), len(want)) {
		t.expect(got[i].Key == want[i].Key && bytes.Equal(got[i].Value, want[i].Value),
			"row %d of %+v is %.60q; want %.60q", i, scan, got[i], want[i])
	}
	t.expect(len(got) == len(want), "%+v gave %d rows; want %d", scan, len(got), len(want))
}

// contains checks the whole store, in both directions.
func (t *trial) contains(s storage.Store, want []storage.Row) {
	t.scanGives(s, storage.Scan{Range: everything}, want)
	t.scanGives(s, storage.Scan{Range: everything, Reverse: true}, reversed(want))
}

func reversed(rows []storage.Row) []storage.Row {
	rows = slices.Clone(rows)
	slices.Reverse(rows)
	return rows
}

// rowsOf makes rows of alternating keys and values.
func rowsOf(pairs ...string) (rows []storage.Row) {
	for i := 0; i < len(pairs); i += 2 {
		rows = append(rows, storage.Row{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return rows
}
