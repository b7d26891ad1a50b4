package core

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
)

// releasePatience is how long a finished run waits for the runner to confirm a release.
const releasePatience = 2 * time.Second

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
