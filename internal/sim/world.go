package sim

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// Sabotage takes a safeguard out, from outside, to show that the checker notices.
type Sabotage struct {
	// Store wraps each host's handle.
	Store func(storage.Store) storage.Store
	// Forgetful makes the runner lose an operation's record whenever it is asked for again.
	Forgetful bool
}

// world is one simulation. Its mutex is never held while time passes.
type world struct {
	History
	sabotage Sabotage
	ctx      context.Context
	data     *memory.Store
	ledger   *ledger
	runner   *runner
	skew     atomic.Int64 // of the hosts' clock
	busy     sync.WaitGroup
	// opening admits one opening of a host at a time. It is a channel so that time can pass meanwhile.
	opening chan struct{}
	// epochSeen is the latest epoch under which the last client has written.
	epochSeen storage.Epoch

	mu     sync.Mutex
	random *rand.Rand
	hosts  []*host // all that were ever started
	slots  [2]*host
	faults map[string][]fault
	alarm  *time.Timer
	over   bool
}

// fault strikes after so many more operations of its kind, and then so many times.
type fault struct{ after, times, variant int }

// host is one process.
type host struct {
	*core.Space
	store *storagetest.Faulty
}

var errDead = errors.New("the process was killed")

// dead is asked before every effect, since the goroutines of a killed host run on until it is closed.
func (h *host) dead() bool {
	select {
	case <-h.store.Crashed():
		return true
	default:
		return false
	}
}

// Run plays a history, inside a synctest bubble, and returns what the checker has to say.
func Run(ctx context.Context, h History, sabotage Sabotage) *Report {
	ctx, stop := context.WithCancel(ctx)
	w := &world{
		History: h, sabotage: sabotage, ctx: ctx, data: memory.New(), ledger: newLedger(), opening: make(chan struct{}, 1),
		random: rand.New(rand.NewPCG(h.Seed, 0)), faults: map[string][]fault{},
	}
	w.runner = newRunner(w.ledger.command, w.callBack)
	w.runner.forgetful = sabotage.Forgetful
	for _, step := range h.Steps {
		w.ledger.trace("step %s %d %d", step.Do, step.N, step.Variant)
		w.play(step)
		time.Sleep(step.Then + time.Microsecond)
	}
	w.settle()
	w.mu.Lock()
	w.over = true
	w.mu.Unlock()
	stop()
	w.busy.Wait()
	return w.ledger.report()
}

func (w *world) now() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

func (w *world) roll(n int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.random.IntN(n)
}

// spawn runs fn beside the history, unless that is over.
func (w *world) spawn(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over {
		w.busy.Go(fn)
	}
}

func (w *world) arm(kind string, f fault) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults[kind] = append(w.faults[kind], f)
}

// strike counts an operation, and returns the variant of the fault that it meets.
func (w *world) strike(kind string) (variant int, struck bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	armed := w.faults[kind]
	if len(armed) == 0 {
		return 0, false
	}
	f := &armed[0]
	if f.after--; f.after >= 0 {
		return 0, false
	}
	if f.times--; f.times <= 0 {
		w.faults[kind] = armed[1:]
	}
	return f.variant, true
}

func (w *world) storeFault(op storagetest.Op) storagetest.Fault {
	kind := "read"
	if op.Method == "Commit" || op.Method == "Post" {
		kind = "store"
	}
	variant, struck := w.strike(kind)
	if !struck {
		return storagetest.None
	}
	f := storeFaults[variant%len(storeFaults)]
	if op.Method != "Commit" && f != storagetest.CrashBefore && f != storagetest.CrashAfter && f != storagetest.FailBefore {
		f = storagetest.FailAfter // the contract lets only a commit land late
	}
	w.ledger.count("fault: " + kind + " " + [...]string{"", "fails", "lands and fails", "lands late", "lands after a claim", "crash before", "crash after"}[f])
	return f
}

// host returns the live host in a slot, and starts one if there is none. It returns nil if that fails.
func (w *world) host(slot int) *host {
	w.opening <- struct{}{}
	defer func() { <-w.opening }()
	w.mu.Lock()
	h := w.slots[slot]
	w.mu.Unlock()
	if h != nil && !h.dead() && h.Engine().Err() == nil || w.ctx.Err() != nil {
		return h
	}
	h = w.start()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.slots[slot] = h; h != nil {
		w.hosts = append(w.hosts, h)
	}
	return h
}

func (w *world) start() *host {
	var store storage.Store = &disk{Store: w.data.Reopen(), world: w}
	if w.sabotage.Store != nil {
		store = w.sabotage.Store(store)
	}
	h := &host{store: storagetest.NewFaulty(store, w.storeFault)}
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(w.roll(1<<62)))
	environment, _ := remote.New(remote.Config{URL: runnerURL, Token: "token"}) // both are well formed
	cfg := core.Config{
		Agent: w.agent(), Store: h.store, Models: core.OneModel(w.model(h)),
		Env: func(*durable.Engine) env.Env { return environment },
		HTTP: fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
			if h.dead() {
				return nil, errDead
			}
			return w.network(ctx, req)
		}),
		Engine: durable.Options{
			Now: w.now, Rand: rand.NewChaCha8(seed),
			OnDemand: w.Platform != "process", HostAlarms: w.Platform != "process", Shared: w.Platform == "shared",
		},
	}
	if w.Park {
		cfg.Park, cfg.CallbackURL = 2*time.Second, "call:"
	}
	var err error
	h.Space, err = core.Open(context.WithValue(w.ctx, placeKey{}, place{w, h}), cfg)
	if w.ledger.trace("a host starts: %v", err); err != nil {
		return nil
	}
	w.busy.Go(func() { // its caller is still counted, so this cannot race with Wait
		select {
		case <-h.store.Crashed():
		case <-h.Engine().Done():
		case <-w.ctx.Done():
			h.store.Crash()
		}
		_ = h.Close()
	})
	return h
}

func (w *world) callBack(url string) {
	w.spawn(func() {
		if h := w.host(0); h != nil {
			_ = h.Callback(w.ctx, url[len("call:"):]) // the call's own timer is the fallback
		}
	})
}

// setAlarm is the platform's part: it wakes a host at the stored wake time, more or less.
func (w *world) setAlarm(wake storage.Wake) {
	const heartbeat = 20 * time.Second
	if w.Platform == "process" {
		return
	}
	after := heartbeat
	if wake != storage.Busy {
		after = max(time.UnixMilli(int64(wake)).Sub(w.now()), 100*time.Millisecond)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.alarm != nil {
		w.alarm.Stop()
	}
	if wake != storage.Never && wake != storage.Held && !w.over {
		w.alarm = time.AfterFunc(after, func() { w.spawn(w.ring) })
	}
}

func (w *world) ring() {
	if variant, struck := w.strike("wake"); struck {
		w.ledger.count("fault: wake " + [...]string{"missing", "late", "doubled"}[variant%3])
		switch variant % 3 {
		case 0:
			return
		case 1:
			time.Sleep(7 * time.Second)
		default:
			w.spawn(w.wake)
		}
	}
	w.wake()
}

func (w *world) wake() {
	// A lease is held by one engine, which the platform cannot tell from the other.
	for slot := range w.slotsInUse() {
		if h := w.host(slot); h != nil {
			_ = h.Engine().Wake(w.ctx) // the alarm is set again below
		}
	}
	w.setAlarm(w.storedWake())
}

func (w *world) slotsInUse() int {
	if w.Platform == "shared" {
		return 2
	}
	return 1
}

func (w *world) storedWake() storage.Wake {
	head, _ := w.data.Head(context.WithoutCancel(w.ctx)) // memory does not fail
	return head.Wake
}

// disk is a handle whose commits take time and are shown to the checker as they land.
type disk struct {
	storage.Store
	world *world
}

func (d *disk) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	time.Sleep(time.Duration(1+d.world.roll(2000)) * time.Microsecond)
	if err := d.world.ledger.land(b, func() error { return d.Store.Commit(ctx, epoch, b) }); err != nil {
		return err
	}
	d.world.setAlarm(d.world.storedWake())
	time.Sleep(time.Duration(1+d.world.roll(1000)) * time.Microsecond)
	return nil
}

func (d *disk) Post(ctx context.Context, key string, value []byte) error {
	time.Sleep(time.Duration(1+d.world.roll(2000)) * time.Microsecond)
	err := d.Store.Post(ctx, key, value)
	d.world.ledger.count("posted to the inbox")
	d.world.setAlarm(d.world.storedWake())
	return err
}
