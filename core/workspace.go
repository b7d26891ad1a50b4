package core

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/env"
)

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
