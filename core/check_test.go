package core_test

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/archive"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// rows is the content of a store, below the splitting of values.
type rows map[string]string

type family struct{}

func (family) Run(_ context.Context, r *durable.Run[bool, bool]) durable.Next {
	if !r.Input {
		return r.Sleep(time.Hour, family{})
	}
	return r.Commit(func(tx *durable.Tx) durable.Next {
		familyTask().Create(tx, false)
		return r.Join(durable.All, family{})
	})
}

func familyTask() *durable.Task[bool, bool] {
	return durable.NewTask(durable.Def[bool, bool]{Name: "test.family", Start: family{}, Phases: durable.Phases[bool, bool]{"family": family{}}})
}

func busyAgent() core.Agent {
	var effects journal
	pay := effects.recorder("pay")
	pay.Ask = true
	return core.Agent{Tools: []core.Tool{pay, effects.recorder("note")}, Tasks: []durable.Definition{familyTask()}}
}

// busySpace has a finished tool turn, a fork, a question, a queue, and a task whose child sleeps.
func busySpace(t *testing.T, more func(*rig)) (all rows) {
	withAgent(t, busyAgent(), obedient(), func(r *rig) {
		r.ask(`note {"text":"x"}`)
		_, err := r.conv.Fork(r.ctx, "fork", 0)
		require.NoError(t, err)
		r.send(`pay {"text":"rent"}`)
		r.send("thanks")
		_, err = familyTask().Start(r.ctx, r.space.Engine(), true)
		require.NoError(t, err)
		more(r)
		synctest.Wait()
		all = rows{}
		for row, err := range storage.All(r.ctx, r.data, storage.Scan{Range: storage.Range{End: "\x7f"}}) {
			require.NoError(t, err)
			all[row.Key] = string(row.Value)
		}
	})
	return all
}

// find returns the first key whose row, written as key=value, holds all the parts.
func (all rows) find(parts ...string) string {
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(key+"="+all[key], part) }) {
			return key
		}
	}
	panic("no row has " + strings.Join(parts, " and "))
}

func (all rows) store(t *testing.T, wake storage.Wake) *memory.Store {
	store, b := memory.New(), &storage.Batch{Wake: wake}
	for key, value := range all {
		b.Puts = append(b.Puts, storage.Row{Key: key, Value: []byte(value)})
	}
	head, err := store.Claim(t.Context(), storage.Claim{Owner: "test"})
	require.NoError(t, err)
	require.NoError(t, store.Commit(t.Context(), head.Epoch, b))
	require.NoError(t, store.Close())
	return store.Reopen()
}

func TestCheckNamesEachKindOfDamageAndWritesNothing(t *testing.T) {
	whole := busySpace(t, (*rig).bulky)
	drop := func(parts ...string) func(rows) { return func(all rows) { delete(all, all.find(parts...)) } }
	change := func(prefix, old, new string) func(rows) {
		return func(all rows) {
			key := all.find(prefix, old)
			all[key] = strings.Replace(all[key], old, new, 1)
		}
	}
	require.NoError(t, core.Check(t.Context(), whole.store(t, storage.Busy)))
	assert.ErrorContains(t, core.Check(t.Context(), whole.store(t, storage.Never)), "is due before the space's wake time")
	for want, damage := range map[string]func(rows){
		"is not the record of a task":             change("task/w/", `"status":"waiting"`, `"status":"running"`),
		"the value is not JSON":                   change("core.day", `}}`, `}`),
		"no space has such a key":                 func(all rows) { all["stray"] = "1" },
		"has a deadline and no timer":             drop("timer/"),
		"no task has this deadline":               func(all rows) { all["timer/000000001000/gone"] = "1" },
		"counts 1 unfinished children and has 0":  drop("task/w/", ".1="),
		"is unfinished, but its parent is not":    drop("task/w/", `"join":"all"`),
		"waits for nothing that can come":         change("task/w/", `"awaits"`, `"other"`),
		"do not match their checksum":             drop("~p", " 0001="),
		`conversation "main": entry 3 is missing`: drop("log/", `"position":3,`),
		"entry 2 cannot be read":                  change("log/", `"position":2,"kind"`, `"position":2, "kind"`),
		"is not the result of the call":           change("log/", `"call_id":"call_1_0"`, `"call_id":"other"`),
		"which is not waiting for it":             drop("core.submission/", `"status":"queued"`),
		"its place in the queue is gone":          change("core.conversation/", `"queue"`, `"other"`),
		"does not know of its run":                change("core.conversation/", `"run"`, `"other"`),
		"the answer of submission":                drop("log/", `"position":4,`),
		"no run waits for the answer":             change("core.question/", `"call":"`, `"call":"x`),
		"has no hold on the entries":              drop("core.fork/"),
		"that it came from, is gone":              drop("core.conversation/fork="),
	} {
		damaged := maps.Clone(whole)
		damage(damaged)
		store := storagetest.NewFaulty(damaged.store(t, storage.Busy), nil)
		err := core.Check(t.Context(), store)
		assert.ErrorIs(t, err, storage.ErrDamaged, want)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, store.Count(""), store.Count("Head")+store.Count("Get")+store.Count("Scan"))
	}
}

// FuzzStoredRecords changes part of one row. Whatever it holds then, checking the space, working in
// it and importing its archive must each end with an answer or an error.
func FuzzStoredRecords(f *testing.F) {
	for row := range uint8(24) {
		f.Add(row, uint16(7*uint16(row)), uint8(1), "9")
		f.Add(row, uint16(0), uint8(255), "null")
		f.Add(row, uint16(0), uint8(255), `{"v":1,"d":{}}`)
	}
	var whole rows
	f.Fuzz(func(t *testing.T, row uint8, at uint16, cut uint8, text string) {
		if whole == nil {
			whole = busySpace(t, func(*rig) {})
		}
		keys, all := slices.Sorted(maps.Keys(whole)), maps.Clone(whole)
		key := keys[int(row)%len(keys)]
		from := int(at) % len(all[key])
		to := min(from+int(cut), len(all[key]))
		if cut == 255 {
			to = len(all[key])
		}
		if all[key] = all[key][:from] + text + all[key][to:]; (storage.Row{Key: key, Value: []byte(all[key])}).Check() != nil {
			return
		}
		synctest.Test(t, func(t *testing.T) {
			if err := core.Check(t.Context(), all.store(t, storage.Busy)); err != nil {
				require.ErrorIs(t, err, storage.ErrDamaged)
			}
			var b bytes.Buffer
			out := archive.NewWriter(&b, "")
			for _, key := range keys {
				require.NoError(t, out.Write(storage.Row{Key: key, Value: []byte(all[key])}))
			}
			require.NoError(t, out.Close())
			use(t, all.store(t, storage.Busy), nil)
			use(t, memory.New(), &b)
		})
	})
}

// use does what a person would, and minds only a panic or work that never ends.
func use(t *testing.T, store storage.Store, archive *bytes.Buffer) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	space, err := core.Open(ctx, core.Config{Agent: busyAgent(), Store: store, Models: core.OneModel(obedient())})
	if err != nil {
		return
	}
	defer func() { _ = space.Close() }()
	if archive != nil && space.Import(ctx, archive) == nil {
		_, _ = space.Resume(ctx)
	}
	questions, _ := space.Questions(ctx)
	for _, q := range questions {
		_ = space.Answer(ctx, q.ID, core.Answer{Approve: true})
	}
	_, _ = space.Conversations(ctx, core.ConversationPage{})
	for _, name := range []string{"fork", "main"} {
		conv := space.Conversation(name)
		_, _ = conv.Send(ctx, core.Input{Text: "hello"})
		synctest.Wait()
		_, _ = conv.Info(ctx)
		_, _ = conv.Entries(ctx, core.EntryPage{})
		_, _ = conv.Erase(ctx)
	}
}
