package move_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/api/move"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/movestate"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

const token = "a-token-that-is-long-enough"

// host is a server of one space, whose run sleeps for an hour and then pays.
type host struct {
	*testing.T
	move.Space
	opts  durable.Options
	data  *memory.Store
	store *storagetest.Faulty
	space *core.Space
	paid  atomic.Int32
}

func newHost(t *testing.T, name string, opts durable.Options) *host {
	h := &host{T: t, opts: opts, data: memory.New()}
	server := api.New(api.Config{Token: token, Open: func(context.Context, string) (*core.Space, func(), error) { return h.space, func() {}, nil }})
	h.Space = move.Space{URL: "http://localhost/v1/spaces/" + name, Token: token, Client: fetch.Local(server)}
	h.open()
	t.Cleanup(func() {
		_ = h.space.Close()
		checktest.Store(t, h.data.Reopen())
	})
	return h
}

func (h *host) open() {
	pay := core.NewTool("pay", "Pay in an hour.", func(ctx context.Context, call *core.Call, _ struct{}) (string, error) {
		if err := call.Sleep(ctx, time.Hour); err != nil {
			return "", err
		}
		h.paid.Add(1)
		return "paid", nil
	})
	h.store = storagetest.NewFaulty(h.data.Reopen(), nil)
	var err error
	h.space, err = core.Open(h.Context(), core.Config{
		Agent: core.Agent{Tools: []core.Tool{pay}}, Store: h.store, Engine: h.opts,
		Models: core.OneModel(scripted.New(scripted.Call("pay", "{}"), scripted.Say("settled"))),
	})
	require.NoError(h.T, err)
}

func (h *host) restart() {
	synctest.Wait()
	h.store.Crash()
	_ = h.space.Close()
	h.open()
}

func (h *host) startWork() string {
	sub, err := h.space.Conversation("main").Send(h.Context(), core.Input{Text: "pay"})
	require.NoError(h.T, err)
	synctest.Wait()
	return sub.ID
}

func (h *host) finishes(id string) {
	h.Helper()
	answer, err := h.space.Submission(id).Wait(h.Context())
	require.NoError(h.T, err)
	assert.Equal(h.T, "settled", answer)
	assert.EqualValues(h.T, 1, h.paid.Load())
}

func (h *host) status(method, path, body string) int {
	res, err := h.Client.Do(h.Context(), &fetch.Request{
		Method: method, URL: h.URL + path, Header: fetch.Header{"authorization": "Bearer " + token}, Body: fetch.Bytes([]byte(body)),
	})
	require.NoError(h.T, err)
	_, _ = io.Copy(io.Discard, res.Body)
	require.NoError(h.T, res.Body.Close())
	return res.Status
}

func (h *host) message() int {
	return h.status("POST", "/conversations/other/messages", `{"text":"hi"}`)
}

// runUntil stops the driver once the move has reached a state.
func runUntil(from, to *host, state movestate.State) {
	ctx, stop := context.WithCancel(from.Context())
	defer stop()
	require.Error(from.T, move.Run(ctx, from.Space, to.Space, func(reached string) {
		if reached == string(state) {
			stop()
		}
	}))
}

func eachEngine(t *testing.T, test func(t *testing.T, opts durable.Options)) {
	for name, opts := range map[string]durable.Options{"owner": {}, "on demand": {OnDemand: true}, "shared": {Shared: true}} {
		t.Run(name, func(t *testing.T) { test(t, opts) })
	}
}

func TestAMoveSurvivesAKillOfEitherHostAtEveryCommit(t *testing.T) {
	eachEngine(t, func(t *testing.T, opts durable.Options) {
		kills := 0
		for side := range 2 {
			for _, fault := range []storagetest.Fault{storagetest.CrashBefore, storagetest.CrashAfter} {
				for n, killed := 1, true; killed; n++ {
					synctest.Test(t, func(t *testing.T) {
						from, to := newHost(t, "a", opts), newHost(t, "b", opts)
						id := from.startWork()
						victim := []*host{from, to}[side]
						fatal := victim.store.Count("Commit") + n
						victim.store.SetPlan(storagetest.Nth("Commit", fatal, fault))
						err := move.Run(t.Context(), from.Space, to.Space, nil)
						if killed = victim.store.Count("Commit") >= fatal; killed {
							kills++
						} else {
							require.NoError(t, err)
						}
						from.restart()
						to.restart()
						require.NoError(t, move.Run(t.Context(), from.Space, to.Space, nil))
						to.finishes(id)
						assert.Zero(t, from.paid.Load())
						assert.Equal(t, 410, from.message())
					})
				}
			}
		}
		assert.GreaterOrEqual(t, kills, 2*(2+5))
	})
}

func TestNothingRunsOrIsTakenBetweenTheSteps(t *testing.T) {
	eachEngine(t, func(t *testing.T, opts durable.Options) {
		for state, want := range map[movestate.State][4]int{
			movestate.Frozen: {503, 200, 0, 404}, movestate.Staged: {503, 200, 503, 503}, movestate.Retired: {410, 410, 503, 503},
		} {
			synctest.Test(t, func(t *testing.T) {
				from, to := newHost(t, "a", opts), newHost(t, "b", opts)
				id := from.startWork()
				runUntil(from, to, state)
				for range 2 {
					got := [4]int{1: from.status("GET", "/submissions/"+id, ""), 3: to.status("GET", "/submissions/"+id, "")}
					if got[0] = from.message(); state != movestate.Frozen {
						got[2] = to.message()
					}
					assert.Equal(t, want, got, state)
					time.Sleep(2 * time.Hour)
					from.restart()
					to.restart()
				}
				assert.Zero(t, from.paid.Load()+to.paid.Load())
				assert.Equal(t, storage.Never, from.space.Engine().NextWake())
				assert.Zero(t, from.store.Count("Commit")+to.store.Count("Commit"))
				require.NoError(t, move.Run(t.Context(), from.Space, to.Space, nil))
				to.finishes(id)
			})
		}
	})
}

func TestAMoveCanBeCancelledOnlyBeforeTheSourceRetires(t *testing.T) {
	eachEngine(t, func(t *testing.T, opts durable.Options) {
		for _, state := range []movestate.State{movestate.Frozen, movestate.Staged, movestate.Retired} {
			synctest.Test(t, func(t *testing.T) {
				from, to := newHost(t, "a", opts), newHost(t, "b", opts)
				id := from.startWork()
				runUntil(from, to, state)
				if err := move.Cancel(t.Context(), from.Space, to.Space); state == movestate.Retired {
					require.ErrorIs(t, err, durable.ErrWrongStep)
					return
				} else {
					require.NoError(t, err)
				}
				from.finishes(id)
				assert.Equal(t, 404, to.status("GET", "/submissions/"+id, ""))
				require.NoError(t, move.Run(t.Context(), from.Space, to.Space, nil), "the target is empty again")
			})
		}
	})
}

func TestOnlyOneTargetCanEverTakeOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, c := newHost(t, "a", durable.Options{}), newHost(t, "b", durable.Options{}), newHost(t, "c", durable.Options{})
		id := a.startWork()
		runUntil(a, b, movestate.Staged)
		require.NoError(t, move.Run(t.Context(), a.Space, c.Space, nil))
		require.ErrorIs(t, move.Run(t.Context(), a.Space, b.Space, nil), durable.ErrMoved)
		assert.Equal(t, 503, b.message())

		require.NoError(t, move.Run(t.Context(), c.Space, a.Space, nil), "a space can move back")
		a.finishes(id)
		assert.Zero(t, b.paid.Load()+c.paid.Load())
	})
}

func TestATargetThatIsTakenSendsTheSourceBackToWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newHost(t, "a", durable.Options{}), newHost(t, "b", durable.Options{})
		id := a.startWork()
		other := b.startWork()
		require.ErrorContains(t, move.Run(t.Context(), a.Space, b.Space, nil), "empty space")
		require.ErrorContains(t, move.Run(t.Context(), a.Space, a.Space, nil), "empty space")
		a.finishes(id)
		b.finishes(other)
	})
}

func TestTheArchiveRoutesCopyResumeAndCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := newHost(t, "a", durable.Options{}), newHost(t, "b", durable.Options{OnDemand: true})
		id := a.startWork()
		res, err := a.Client.Do(t.Context(), &fetch.Request{URL: a.URL + "/archive", Header: fetch.Header{"authorization": "Bearer " + token}})
		require.NoError(t, err)
		archive, err := io.ReadAll(res.Body)
		require.NoError(t, err)
		require.NoError(t, res.Body.Close())
		assert.Equal(t, 400, b.status("PUT", "/archive", string(archive[:len(archive)-1])))
		assert.Equal(t, 409, b.status("PUT", "/move/guess", string(archive)), "a copy cannot pass for a move")
		assert.Equal(t, 200, b.status("PUT", "/archive", string(archive)))
		assert.Equal(t, 409, b.status("PUT", "/archive", string(archive)))
		assert.Equal(t, 200, b.status("GET", "/check", ""))
		time.Sleep(2 * time.Hour)
		assert.Zero(t, b.paid.Load())
		assert.Equal(t, 200, b.status("POST", "/resume", ""))
		b.finishes(id)
	})
}
