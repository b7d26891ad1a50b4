package core

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
)

// releasePatience is how long a finished run waits for the runner to confirm a release.
const releasePatience = 2 * time.Second

// lease is one nonce that a run has counted operations under. Each process draws its own, so that
// a store that was copied or rolled back never gives two operations one id.
type lease struct {
	// Below is the next number to give out. Between turns it is the low-water mark.
	env.Mark
	Released int64 `json:"released,omitempty"`
}

func (s *Space) workspaceID(tx *durable.Tx) string {
	workspace, _ := workspaceDoc.Get(tx)
	if workspace.ID == "" {
		workspace.ID = s.engine.NewID()
		workspaceDoc.Set(tx, workspace)
	}
	return workspace.ID
}

func (r *run) markWorkspaceUsed(tx *durable.Tx) {
	if len(r.Leases) == 0 {
		return
	}
	if workspace, _ := workspaceDoc.Get(tx); !workspace.Used && workspace.ID == r.Leases[len(r.Leases)-1].Workspace {
		workspaceDoc.Edit(tx).Used = true
	}
}

func (r *run) newBinding(tx *durable.Tx, place env.Place) *binding {
	workspace, last := r.space.workspaceID(tx), len(r.Leases)-1
	if last < 0 || r.Leases[last].Nonce != r.active.nonce || r.Leases[last].Place != place || r.Leases[last].Workspace != workspace {
		r.active.nonce = r.space.engine.NewID()
		r.Leases = append(r.Leases, lease{Mark: env.Mark{Workspace: workspace, Place: place, Nonce: r.active.nonce, Below: 1}})
		last++
	}
	l := &r.Leases[last]
	l.Below++
	return &binding{env.ID{Nonce: l.Nonce, Seq: l.Below - 1}, workspace, place}
}

// release tells the runner, beside a model request, that the results so far are stored.
type release struct {
	done      chan struct{}
	confirmed []env.Mark
}

func (r *run) unreleased() (marks []env.Mark) {
	for _, l := range r.Leases {
		if l.Released < l.Below {
			marks = append(marks, l.Mark)
		}
	}
	return marks
}

func (r *run) startRelease(ctx context.Context) *release {
	marks := r.unreleased()
	if len(marks) == 0 {
		return nil
	}
	rel := &release{done: make(chan struct{})}
	go func() {
		defer close(rel.done)
		// It outlives a quick request, or a fast model would keep the journal from ever shrinking.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releasePatience)
		defer cancel()
		for _, m := range marks {
			if r.space.release(ctx, m) == nil {
				rel.confirmed = append(rel.confirmed, m)
			}
		}
	}()
	return rel
}

// await lets a run that is about to end leave nothing behind.
func (rel *release) await(ctx context.Context) {
	if rel != nil {
		select {
		case <-rel.done:
		case <-ctx.Done():
		}
	}
}

func (rel *release) collect(r *run) {
	if rel == nil {
		return
	}
	select {
	case <-rel.done:
	default:
		return
	}
	for i := range r.Leases {
		if l := &r.Leases[i]; slices.Contains(rel.confirmed, l.Mark) {
			l.Released = l.Below
		}
	}
	r.Leases = slices.DeleteFunc(r.Leases, func(l lease) bool { return l.Released == l.Below && l.Nonce != r.active.nonce })
}

// ours is false for what a copy of a space inherited, which only the original may stop or release.
func (s *Space) ours(ctx context.Context, workspace string) (bool, error) {
	current, err := workspaceDoc.Read(ctx, s.engine)
	return s.env != nil && current.ID == workspace, err
}

// gone reports whether asking again would be pointless.
func gone(err error) bool { return errors.Is(err, env.ErrReplaced) || errors.Is(err, env.ErrUnknown) }

func (s *Space) release(ctx context.Context, m env.Mark) error {
	ours, err := s.ours(ctx, m.Workspace)
	if ours && err == nil {
		err = s.env.Release(ctx, m)
	}
	if gone(err) {
		return nil
	}
	return err
}

// cancel returns no result and no error for an operation that is beyond reach for good.
func (s *Space) cancel(ctx context.Context, b binding) (*env.Result, error) {
	if ours, err := s.ours(ctx, b.Workspace); !ours || err != nil {
		return nil, err
	}
	result, err := s.env.Cancel(ctx, env.Op{ID: b.ID, Workspace: b.Workspace, Place: b.Place})
	if gone(err) {
		return nil, nil
	}
	return &result, err
}

// leftovers are what an ended run still has to tell the runner.
type leftovers struct {
	Cancel []binding  `json:"cancel,omitempty"`
	Marks  []env.Mark `json:"marks,omitempty"`
}

type releasePhase struct{}

var releaseTask = durable.NewTask(durable.Def[leftovers, struct{}]{
	Name: "core.release", Start: releasePhase{}, Phases: durable.Phases[leftovers, struct{}]{"release": releasePhase{}},
	Retry: durable.RetryPolicy{Attempts: 40, Max: time.Hour}, Transient: true,
})

func (releasePhase) Run(ctx context.Context, r *durable.Run[leftovers, struct{}]) durable.Next {
	s := SpaceFrom(ctx)
	for _, b := range r.Input.Cancel {
		if _, err := s.cancel(ctx, b); err != nil {
			return r.Retry(err)
		}
	}
	for _, m := range r.Input.Marks {
		if err := s.release(ctx, m); err != nil {
			return r.Retry(err)
		}
	}
	return r.Done(struct{}{})
}

// handOver leaves it to a background task to stop and release what the run could not. The task
// belongs to the space, so that erasing the conversation does not drop it.
func (r *run) handOver(tx *durable.Tx, unreached []binding) {
	if left := (leftovers{unreached, r.unreleased()}); len(left.Cancel)+len(left.Marks) > 0 {
		releaseTask.CreateWith(tx.In(""), left, durable.CreateOptions{Background: true})
	}
	r.Leases = nil
}

// Look runs an operation that changes nothing, outside any call: for a prompt that quotes a file, say.
// It stores nothing. In a space without an environment, no file is found.
func (s *Space) Look(ctx context.Context, args env.Args) (env.Result, error) {
	if env.Changes(args.Kind()) {
		return env.Result{}, fmt.Errorf("%w: %s changes the workspace, so it needs a tool call", ErrInvalid, args.Kind())
	}
	if s.env == nil {
		return env.Result{Text: errNoEnv.Error(), Failed: true, NotFound: true}, nil
	}
	if ctx.Value(envDownKey{}) != nil {
		return env.Result{}, env.ErrUnreachable
	}
	raw, err := json.Marshal(args)
	if err != nil {
		return env.Result{}, err
	}
	workspace, err := workspaceDoc.Read(ctx, s.engine)
	if err == nil && workspace.ID == "" && args.Kind() == env.KindMCPSafe { // a server is kept for one workspace
		err = s.engine.Update(ctx, func(tx *durable.Tx) error {
			workspace.ID = s.workspaceID(tx)
			return nil
		})
	}
	if err != nil {
		return env.Result{}, err
	}
	ctx = env.WithFolder(s.within(ctx), cmp.Or(env.Folder(ctx), s.cfg.Folder))
	// A space draws its workspace id with its first call. Until then it has an id that none is given.
	return s.env.Do(ctx, env.Op{Workspace: cmp.Or(workspace.ID, "0"), Kind: args.Kind(), Args: raw, Quiet: true}, nil)
}

// envDownKey marks the context of prompts whose run has just waited for the environment in vain.
type envDownKey struct{}

const callbackSeparator = "~"

// Callback wakes the run whose command has ended. The token is what followed [Config.CallbackURL];
// it holds a secret that only the runner was given. A token that is wrong or stale changes nothing.
func (s *Space) Callback(ctx context.Context, token string) error {
	id, nonce, _ := strings.Cut(token, callbackSeparator)
	err := s.engine.View(ctx, func(tx *durable.Tx) error {
		st := stateOf(runTask.Checkpoint(tx, durable.ID(id)))
		if st == nil || !slices.ContainsFunc(st.Leases, func(l lease) bool { return digest(l.Nonce, 16) == digest(nonce, 16) }) {
			return notFound("callback", id)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return nudgeSignal.Send(ctx, s.engine, durable.ID(id), struct{}{})
}
