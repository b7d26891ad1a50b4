package durable_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/storagetest"
)

var counter = durable.NewDocument[int]("test.counter", 1)

func (r *rig) read(d durable.Document[int]) int {
	n, err := d.Read(r.ctx, r.Engine)
	require.NoError(r.T, err)
	return n
}

func TestAFailedOrPanickingTransactionStoresNothing(t *testing.T) {
	task := define("atomic", func(_ context.Context, r *run, _ at) durable.Next { return r.Done(1) })
	withRig(t, tasks(task), func(r *rig) {
		change := func(tx *durable.Tx) { *counter.Edit(tx) = 7; task.Create(tx, 0) }
		refusal := errors.New("no")
		assert.ErrorIs(t, r.Update(r.ctx, func(tx *durable.Tx) error { change(tx); return refusal }), refusal)
		assert.ErrorIs(t, r.Update(r.ctx, func(tx *durable.Tx) error { change(tx); tx.Fail(refusal); return nil }), refusal)
		assert.Panics(t, func() { _ = r.Update(r.ctx, func(tx *durable.Tx) error { change(tx); panic("boom") }) })
		assert.Error(t, r.View(r.ctx, func(tx *durable.Tx) error { change(tx); return nil }))
		assert.Zero(t, r.read(counter))
		assert.Zero(t, r.store.Count("Commit"))
	})
}

// slowStore takes a while to commit, as a disk does.
type slowStore struct{ storage.Store }

func (s slowStore) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	time.Sleep(time.Second)
	return s.Store.Commit(ctx, epoch, b)
}

func TestConcurrentUpdatesShareCommitsAndNothingIsShownEarly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storagetest.NewFaulty(checktest.Memory(t), nil)
		e, err := durable.Open(t.Context(), slowStore{store}, durable.Options{})
		require.NoError(t, err)
		defer func() { _ = e.Close() }()
		began := time.Now()
		var wg sync.WaitGroup
		for range 100 {
			wg.Go(func() {
				assert.NoError(t, e.Update(t.Context(), func(tx *durable.Tx) error { *counter.Edit(tx)++; return nil }))
			})
		}
		synctest.Wait()
		n, err := counter.Read(t.Context(), e)
		require.NoError(t, err)
		assert.Equal(t, 100, n)
		assert.Equal(t, 2*time.Second, time.Since(began), "the read waited until what it saw was stored")
		wg.Wait()
		assert.Equal(t, 2, store.Count("Commit"))
	})
}

// A commit reports an error, and may or may not have landed, or lands later.
func TestACommitOfUnknownOutcomeCountsOnce(t *testing.T) {
	for _, fault := range []storagetest.Fault{storagetest.FailBefore, storagetest.FailAfter, storagetest.LandLate, storagetest.LandAfterClaim} {
		withRig(t, nil, func(r *rig) {
			r.store.SetPlan(storagetest.Nth("Commit", 1, fault))
			r.update(func(tx *durable.Tx) { *counter.Edit(tx)++ })
			r.update(func(tx *durable.Tx) { *counter.Edit(tx)++ })
			r.restart()
			assert.Equal(t, 2, r.read(counter))
		})
	}
}

// The store refuses every write for a while, first in normal work and then during recovery.
func TestWorkGoesOnWhenStorageIsBack(t *testing.T) {
	var ran []int
	task := define("outage", func(_ context.Context, r *run, a at) durable.Next {
		if ran = append(ran, a.N); a.N == 2 {
			return r.Done(a.N)
		}
		return r.Sleep(time.Minute, at{N: a.N + 1})
	})
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		synctest.Wait()
		r.store.SetPlan(func(op storagetest.Op) storagetest.Fault {
			if op.Method == "Commit" {
				return storagetest.FailBefore
			}
			return storagetest.None
		})
		assert.ErrorIs(t, r.Update(r.ctx, func(tx *durable.Tx) error { *counter.Edit(tx)++; return nil }), durable.ErrStorage)
		time.Sleep(time.Hour)
		assert.Equal(t, []int{0}, ran, "nothing starts without its commit")
		assert.Zero(t, r.read(counter))
		assert.Less(t, r.store.Count("Claim"), 1000, "it backs off to a few tries a minute")
		r.store.SetPlan(nil)
		assert.Equal(t, 2, result(r, ref))
		assert.Equal(t, []int{0, 1, 2}, ran)
	})
}

// A watcher looks while someone else's commit is under way, and that commit fails.
func TestAFailedCommitEndsNoWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storagetest.NewFaulty(checktest.Memory(t), func(op storagetest.Op) storagetest.Fault {
			if op.Method == "Commit" {
				return storagetest.FailBefore
			}
			return storagetest.None
		})
		e, err := durable.Open(t.Context(), slowStore{store}, durable.Options{})
		require.NoError(t, err)
		defer func() { _ = e.Close() }()
		go func() { _ = e.Update(t.Context(), func(tx *durable.Tx) error { counter.Set(tx, 1); return nil }) }()
		synctest.Wait()
		for n, err := range counter.Watch(t.Context(), e) {
			require.NoError(t, err)
			assert.Zero(t, n, "what was not stored is not shown")
			break
		}
	})
}

type fullStore struct {
	storage.Store
	full *atomic.Bool
}

func (s fullStore) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	if s.full.Load() {
		return storage.Head{}, storage.ErrFull
	}
	return s.Store.Claim(ctx, c)
}

// The host starts again while the disk is still full.
func TestAFullStoreCanBeReadAndSaysWhyItsWorkWaits(t *testing.T) {
	task := define("cramped", func(ctx context.Context, r *run, _ at) durable.Next {
		if r.Recovered() {
			return r.Done(1)
		}
		return hang(ctx, r)
	})
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		r.kill()
		var full atomic.Bool
		full.Store(true)
		var err error
		r.Engine, err = durable.Open(r.ctx, fullStore{r.data.Reopen(), &full}, r.opts)
		require.NoError(t, err)
		time.Sleep(time.Hour)
		assert.Contains(t, r.info(ref.ID).Note, "storage is full")
		assert.ErrorIs(t, r.Update(r.ctx, func(*durable.Tx) error { return nil }), storage.ErrFull)
		full.Store(false)
		assert.Equal(t, 1, result(r, ref))
	})
}

// Two processes open one store, and later the owner's lock lapses while it is still alive.
func TestOneOwnerAtATime(t *testing.T) {
	phases := 0
	task := define("owned", func(_ context.Context, r *run, a at) durable.Next {
		if phases++; a.N == 1 {
			return r.Done(1)
		}
		return r.Sleep(time.Minute, at{N: 1})
	})
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		_, err := durable.Open(r.ctx, r.data.Reopen(), r.opts)
		require.ErrorIs(t, err, storage.ErrOwned)
		synctest.Wait()
		r.data.Expire()
		old := r.Engine
		defer func() { _ = old.Close() }()
		r.open()
		assert.Equal(t, 1, result(r, ref))
		<-old.Done()
		assert.ErrorIs(t, old.Err(), storage.ErrFenced)
		assert.Equal(t, 2, phases, "the old owner started nothing more")
	})
}

func TestAnOnDemandEngineWritesNothingUntilItMust(t *testing.T) {
	task := define("lazy", func(_ context.Context, r *run, a at) durable.Next {
		if a.N == 1 {
			return r.Done(1)
		}
		return r.Sleep(24*time.Hour, at{N: 1})
	})
	withRig(t, tasks(task), func(r *rig) {
		ref := start(r, task, 0)
		r.opts.OnDemand, r.opts.HostAlarms = true, true
		for range 100 {
			r.restart()
			require.NoError(t, r.Wake(r.ctx))
			assert.Equal(t, durable.Waiting, r.info(ref.ID).Status)
			assert.Zero(t, r.store.Count("Claim")+r.store.Count("Commit"))
		}
		time.Sleep(25 * time.Hour)
		assert.Equal(t, durable.Waiting, r.info(ref.ID).Status, "it holds no timer: waking is the host's job")
		require.NoError(t, r.Wake(r.ctx))
		require.NoError(t, r.Wake(r.ctx))
		assert.Equal(t, 1, result(r, ref))
		assert.Equal(t, storage.Never, r.wake())
	})
}

func TestAGuestPostsToTheOwnersInbox(t *testing.T) {
	signal := durable.NewSignal[int]("test.posted")
	task := define("inbox", func(_ context.Context, r *run, a at) durable.Next {
		if n, ok := signal.Received(r); ok {
			return r.Done(n)
		}
		return r.Await(signal, 0, a)
	})
	withRig(t, tasks(task), func(r *rig) {
		r.opts.Shared = true
		r.onPost = func(tx *durable.Tx, message []byte) error {
			var n int
			*counter.Edit(tx) *= 10
			err := json.Unmarshal(message, &n)
			*counter.Edit(tx) += n
			return err
		}
		r.restart()
		ref := start(r, task, 0)
		guest, err := r.openOn(r.data.Reopen())
		require.NoError(t, err)
		defer func() { _ = guest.Close() }()
		for _, message := range []string{"1", `"not a number"`, "2"} {
			require.NoError(t, internals.Post(r.ctx, guest, []byte(message)))
		}
		require.NoError(t, signal.Send(r.ctx, guest, ref.ID, 5))
		assert.ErrorIs(t, signal.Send(r.ctx, guest, "nobody", 5), durable.ErrNoTask)
		go func() { assert.NoError(t, r.Release(r.ctx)) }()
		n, err := ref.Wait(r.ctx, guest)
		require.NoError(t, err)
		assert.Equal(t, 5, n)
		assert.Equal(t, 12, r.read(counter), "in order, once, and without the bad one")
		synctest.Wait()
		assert.NoError(t, guest.Update(r.ctx, func(*durable.Tx) error { return nil }), "the owner has let go")
	})
}

func TestTheInboxIsBoundedWhateverTheSizeOfItsMessages(t *testing.T) {
	for size, most := range map[int]int{2 << 10: 1000, 3 << 20: 3} {
		withRig(t, nil, func(r *rig) {
			r.opts.Shared = true
			guest, err := r.openOn(r.data.Reopen())
			require.NoError(t, err)
			defer func() { _ = guest.Close() }()
			message := []byte(`"` + strings.Repeat("x", size) + `"`)
			for i := range most - 1 {
				require.NoError(t, storage.Split(r.data).Post(r.ctx, fmt.Sprint(i), message))
			}
			require.NoError(t, internals.Post(r.ctx, guest, message))
			require.ErrorIs(t, internals.Post(r.ctx, guest, message), durable.ErrCrowded)
		})
	}
}

func TestAWaitForIdleThatIsGivenUpLeavesNothingBehind(t *testing.T) {
	task := define("never-idle", func(ctx context.Context, r *run, _ at) durable.Next { return hang(ctx, r) })
	withRig(t, tasks(task), func(r *rig) {
		start(r, task, 0)
		synctest.Wait()
		ctx, cancel := context.WithCancel(r.ctx)
		cancel()
		require.ErrorIs(t, r.Idle(ctx), context.Canceled)
		assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = r.Idle(ctx) }))
	})
}

func TestDocumentsListInOrderThroughUncommittedChanges(t *testing.T) {
	notes := durable.NewDocument[string]("test.notes", 1)
	keys := func(items []durable.Item[string]) (keys []string) {
		for _, item := range items {
			keys = append(keys, item.Key)
		}
		return keys
	}
	withRig(t, nil, func(r *rig) {
		r.update(func(tx *durable.Tx) {
			for _, key := range []string{"a/1", "a/2", "a/3", "b/1", "a/ ~é%'\x00"} {
				notes.At(key).Set(tx, key)
			}
			notes.At("a/9").Set(tx.In("other"), "elsewhere")
		})
		r.restart()
		r.update(func(tx *durable.Tx) {
			notes.At("a/2").Delete(tx)
			*notes.At("a/4").Edit(tx) = "new"
			assert.Equal(t, []string{"a/ ~é%'\x00", "a/1", "a/3", "a/4"}, keys(notes.At("a/").List(tx, durable.Page{})))
			assert.Equal(t, []string{"a/3"}, keys(notes.List(tx, durable.Page{After: "a/1", Limit: 1})))
			assert.Equal(t, []string{"a/3", "a/1"}, keys(notes.List(tx, durable.Page{After: "a/4", Limit: 2, Reverse: true})))
			notes.At("a/").Clear(tx)
			notes.At("a/5").Set(tx, "after")
		})
		r.restart()
		r.update(func(tx *durable.Tx) { assert.Equal(t, []string{"a/5", "b/1"}, keys(notes.List(tx, durable.Page{}))) })
	})
}

func TestALargeDocumentReadsBackIdentical(t *testing.T) {
	big, text := durable.NewDocument[string]("test.big", 1), strings.Repeat("日本🙂\"", 400_000)
	withRig(t, nil, func(r *rig) {
		r.update(func(tx *durable.Tx) { big.Set(tx, text) })
		r.restart()
		got, err := big.Read(r.ctx, r.Engine)
		require.NoError(t, err)
		assert.True(t, got == text)
	})
}

func TestDocumentVersions(t *testing.T) {
	v2 := durable.NewDocument[string]("test.counter", 2)
	migrating := v2.Migrate(func(version int, old json.RawMessage) (string, error) {
		return fmt.Sprintf("v%d:%s", version, old), nil
	})
	withRig(t, nil, func(r *rig) {
		r.update(func(tx *durable.Tx) { counter.Set(tx, 3) })
		r.restart()
		_, err := v2.Read(r.ctx, r.Engine)
		assert.ErrorIs(t, err, durable.ErrBlocked)
		r.update(func(tx *durable.Tx) { *migrating.Edit(tx) += "!" })
		r.restart()
		text, err := v2.Read(r.ctx, r.Engine)
		require.NoError(t, err)
		assert.Equal(t, "v1:3!", text)
		err = r.Update(r.ctx, func(tx *durable.Tx) error { *counter.Edit(tx)++; return nil })
		assert.ErrorContains(t, err, "version 2 of the document test.counter", "old code leaves it alone")
	})
}

func TestAWatchMergesChangesAndIgnoresOthers(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		var seen []int
		for n, err := range counter.Watch(r.ctx, r.Engine) {
			require.NoError(t, err)
			if seen = append(seen, n); n == 4 {
				break
			} else if n == 0 {
				for range 3 {
					r.update(func(tx *durable.Tx) { *counter.Edit(tx)++ })
				}
				continue
			}
			go func() {
				r.update(func(tx *durable.Tx) { counter.At("other").Set(tx, 9) })
				time.Sleep(time.Second)
				r.update(func(tx *durable.Tx) { *counter.Edit(tx)++ })
			}()
		}
		assert.Equal(t, []int{0, 3, 4}, seen)
	})
}

// The store never blocks, so on one processor only the engine can let the others have their turn.
func TestPhasesShareCommitsOfAStoreThatNeverWaits(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	withRig(t, []durable.Definition{quickTask}, func(r *rig) {
		const tasks = 200
		r.update(func(tx *durable.Tx) {
			for i := range tasks {
				quickTask.Create(tx, i)
			}
		})
		require.NoError(t, r.Idle(r.ctx))
		assert.Less(t, r.store.Count("Commit"), tasks/4)
	})
}

type quick struct{}

func (quick) Run(_ context.Context, r *durable.Run[int, int]) durable.Next { return r.Done(r.Input) }

var quickTask = durable.NewTask(durable.Def[int, int]{Name: "quick", Start: quick{}, Phases: durable.Phases[int, int]{"quick": quick{}}})

func TestAWatchOfAListHearsOfItsMembersAlone(t *testing.T) {
	withRig(t, nil, func(r *rig) {
		ctx, stop := context.WithCancel(r.ctx)
		defer stop()
		var looks [3]atomic.Int32
		for i, list := range []durable.Document[int]{counter.At("a/"), counter.At("ab/"), counter} {
			go func() {
				_ = durable.Until(ctx, r.Engine, func(tx *durable.Tx) bool {
					list.List(tx, durable.Page{After: "a/1"})
					return looks[i].Add(1) < 0
				})
			}()
		}
		after := func(key string) []int32 {
			synctest.Wait()
			r.update(func(tx *durable.Tx) { *counter.At(key).Edit(tx)++ })
			synctest.Wait()
			return []int32{looks[0].Load(), looks[1].Load(), looks[2].Load()}
		}
		assert.Equal(t, []int32{2, 1, 2}, after("a/2"))
		assert.Equal(t, []int32{2, 2, 3}, after("ab/1"))
		assert.Equal(t, []int32{2, 2, 4}, after("b"))
		assert.Equal(t, []int32{3, 2, 5}, after("a/2"))
	})
}
