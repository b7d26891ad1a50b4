package sim

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/envwire"
)

const runnerURL = "https://runner.example"

// runner speaks the runner's protocol over a journal in memory.
type runner struct {
	// act starts an operation, and says what it will give and how long it takes.
	act       func(env.Op, env.Args) (env.Result, time.Duration)
	callBack  func(url string)
	forgetful bool

	mu        sync.Mutex
	journal   int
	ops       map[env.ID]*operation
	marks     map[string]int64
	awayUntil time.Time
}

type operation struct {
	digest   string
	result   env.Result
	done     chan struct{}
	ended    bool
	lost     bool
	callback string
}

func newRunner(act func(env.Op, env.Args) (env.Result, time.Duration), callBack func(string)) *runner {
	return &runner{act: act, callBack: callBack, ops: map[env.ID]*operation{}, marks: map[string]int64{}}
}

func (o *operation) end() {
	if !o.ended {
		o.ended = true
		close(o.done)
	}
}

// wipe puts a new machine at the same address.
func (r *runner) wipe() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, o := range r.ops {
		if !o.ended { // an ended one is read without the lock
			o.lost = true
		}
		o.end()
	}
	r.journal++
	r.ops, r.marks = map[env.ID]*operation{}, map[string]int64{}
}

func (r *runner) Do(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body) // it is in memory
	}
	return &fetch.Response{Status: 200, Body: r.serve(ctx, strings.TrimPrefix(req.URL, runnerURL), body)}, nil
}

func (r *runner) serve(ctx context.Context, path string, body []byte) *answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	a, place := &answer{ctx: ctx}, env.Place{Address: runnerURL, Journal: "j" + strconv.Itoa(r.journal)}
	var request struct {
		envwire.Request
		env.Mark
	}
	if path == envwire.PathInfo {
		return a.end(envwire.Frame{Info: &env.Info{Place: place, Shell: true, Sandbox: env.SandboxFull}}, nil)
	} else if err := json.Unmarshal(body, &request); err != nil {
		return a.end(envwire.Frame{}, err)
	} else if path == envwire.PathRelease {
		return a.end(envwire.Frame{}, r.release(request.Mark, place))
	}
	op, digest := request.Op, ""
	args, err := op.Decode()
	if path == envwire.PathDo {
		if err != nil {
			return a.end(envwire.Frame{Result: &env.Result{Text: err.Error(), Failed: true}}, nil)
		} else if !env.Changes(op.Kind) {
			result, _ := r.act(op, args)
			return a.end(envwire.Frame{Result: &result}, nil)
		}
		digest = envwire.Digest(args)
	}
	if a.op, err = r.find(op, args, digest, place); err != nil {
		return a.end(envwire.Frame{}, err)
	}
	if path == envwire.PathCancel && !a.op.ended {
		a.op.result = env.Result{Text: "[cancelled]", Failed: true}
		a.op.end()
	}
	if a.op.callback = op.Callback; request.PatienceMS > 0 {
		a.patience = time.After(time.Duration(request.PatienceMS) * time.Millisecond)
	}
	return a
}

func (r *runner) release(m env.Mark, place env.Place) error {
	if m.Place != place {
		return env.ErrReplaced
	}
	r.marks[m.Nonce] = max(r.marks[m.Nonce], m.Below)
	for id, o := range r.ops {
		if id.Nonce == m.Nonce && id.Seq < m.Below && o.ended {
			delete(r.ops, id)
		}
	}
	return nil
}

// find returns the operation's record, and starts it if there is none. A cancel has no digest.
func (r *runner) find(op env.Op, args env.Args, digest string, place env.Place) (*operation, error) {
	if op.Place != place {
		return nil, env.ErrReplaced
	} else if err := envwire.CheckID(op); err != nil {
		return nil, err
	}
	switch o := r.ops[op.ID]; {
	case o != nil && digest != "" && o.digest != "" && digest != o.digest:
		return nil, env.ErrConflict
	case o != nil && !r.forgetful:
		return o, nil
	case op.ID.Seq < r.marks[op.ID.Nonce]:
		return nil, envwire.ErrReleased
	case op.Inherited:
		return nil, env.ErrUnknown
	}
	o := &operation{digest: digest, result: envwire.Cancelled, done: make(chan struct{})}
	r.ops[op.ID] = o
	var takes time.Duration
	if digest != "" {
		o.result, takes = r.act(op, args)
	}
	if takes == 0 {
		o.end()
		return o, nil
	}
	time.AfterFunc(takes, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !o.ended && o.callback != "" {
			r.callBack(o.callback)
		}
		o.end()
	})
	return o, nil
}

// answer is a response's body, which makes its frames as they are read.
type answer struct {
	ctx      context.Context
	op       *operation
	patience <-chan time.Time
	unread   []byte
	ended    bool
	// cut breaks the stream off in its last frame.
	cut bool
}

func (a *answer) end(last envwire.Frame, err error) *answer {
	if last.Done, a.ended = true, true; err != nil {
		last.Error = envwire.Encode(err)
	}
	a.unread, _ = json.Marshal(last) // plain structs
	a.unread = append(a.unread, '\n')
	return a
}

func (a *answer) Read(b []byte) (int, error) {
	if len(a.unread) == 0 && !a.ended {
		select {
		case <-a.op.done:
			if a.op.lost {
				return 0, io.ErrUnexpectedEOF
			}
			a.end(envwire.Frame{Result: &a.op.result}, nil)
		case <-a.patience:
			a.end(envwire.Frame{}, env.ErrRunning)
		case <-time.After(envwire.Heartbeat):
			a.unread = []byte(`{"output":".","offset":1}` + "\n")
		case <-a.ctx.Done():
			return 0, a.ctx.Err()
		}
	}
	if len(a.unread) == 0 {
		return 0, io.EOF
	} else if a.cut && a.ended {
		return copy(b, a.unread[:len(a.unread)/2]), io.ErrUnexpectedEOF
	}
	n := copy(b, a.unread)
	a.unread = a.unread[n:]
	return n, nil
}

func (*answer) Close() error { return nil }

var errNetwork = errors.New("the connection was lost")

// network carries a host's requests to the runner, or fails to.
func (w *world) network(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
	r := w.runner
	r.mu.Lock()
	away := time.Now().Before(r.awayUntil)
	r.mu.Unlock()
	if away || ctx.Err() != nil {
		return nil, errNetwork
	}
	variant, struck := w.strike("network")
	if !struck {
		return r.Do(ctx, req)
	}
	var body []byte
	if req.Body != nil {
		body, _ = io.ReadAll(req.Body) // it is in memory
	}
	deliver := func() *answer { return r.serve(ctx, strings.TrimPrefix(req.URL, runnerURL), body) }
	kind := [...]string{"reply lost", "request lost", "request late", "request doubled", "reply late", "stream cut"}[variant%6]
	w.ledger.count("fault: runner " + kind)
	var a *answer
	switch kind {
	case "reply lost":
		deliver()
	case "request late":
		time.AfterFunc(time.Duration(w.roll(5000))*time.Millisecond, func() { deliver() })
	case "request doubled":
		a = deliver()
		time.AfterFunc(time.Duration(w.roll(5000))*time.Millisecond, func() { deliver() })
	case "reply late":
		a = deliver()
		select {
		case <-time.After(time.Duration(w.roll(40)) * time.Second):
		case <-ctx.Done():
			a = nil
		}
	case "stream cut":
		a = deliver()
		a.cut = true
	}
	if a == nil {
		return nil, errNetwork
	}
	return &fetch.Response{Status: 200, Body: a}, nil
}
