// Package envtest holds an environment to its contract. It does not import package testing, so the
// same cases run inside a Wasm module on a real host.
package envtest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/env"
)

// Case is one part of the contract.
type Case struct {
	Name string
	// Shell marks a case that is only for environments that have one.
	Shell bool
	run   func(*session)
}

// Cases returns the whole suite.
func Cases() []Case {
	shell := commandCases()
	for i := range shell {
		shell[i].Shell = true
	}
	return slices.Concat(onceCases(), fileCases(), searchCases(), shell)
}

// Check runs the case in an environment whose workspace is empty, and says what went wrong.
func (c Case) Check(ctx context.Context, e env.Env) (err error) {
	defer func() {
		switch failed := recover().(type) {
		case nil:
		case failure:
			err = failed
		default:
			panic(failed)
		}
	}()
	s := &session{ctx: ctx, env: e, nonce: strings.ToLower(rand.Text()), workspace: strings.ToLower(rand.Text())}
	if s.info, err = e.Info(ctx); err != nil {
		return err
	}
	c.run(s)
	return nil
}

// T is the part of *testing.T that [Run] uses.
type T[Self any] interface {
	Run(name string, test func(Self)) bool
	Fatal(args ...any)
}

// Run runs, as subtests, the cases that apply. open returns an environment whose workspace is
// empty; shell says whether it is meant to have one.
func Run[Self T[Self]](ctx context.Context, t Self, shell bool, open func(Self) env.Env) {
	for _, c := range Cases() {
		if shell || !c.Shell {
			t.Run(c.Name, func(t Self) {
				if err := c.Check(ctx, open(t)); err != nil {
					t.Fatal(err)
				}
			})
		}
	}
}

// failure ends a case.
type failure struct{ error }

// session plays a harness.
type session struct {
	ctx              context.Context
	env              env.Env
	info             env.Info
	nonce, workspace string
	seq              int64
}

func (s *session) require(ok bool, format string, args ...any) {
	if !ok {
		panic(failure{fmt.Errorf(format, args...)})
	}
}

// op returns an operation with a new id.
func (s *session) op(args env.Args) env.Op {
	data, err := json.Marshal(args)
	s.require(err == nil, "%v", err)
	s.seq++
	return env.Op{ID: env.ID{Nonce: s.nonce, Seq: s.seq}, Workspace: s.workspace, Place: s.info.Place, Kind: args.Kind(), Args: data}
}

func (s *session) do(op env.Op) env.Result {
	result, err := s.env.Do(s.ctx, op, nil)
	s.require(err == nil, "%s %.200s: %v", op.Kind, op.Args, err)
	return result
}

func (s *session) fails(op env.Op, want error) {
	result, err := s.env.Do(s.ctx, op, nil)
	s.require(errors.Is(err, want), "%s %.200s gave %.200q and the error %v; want the error %v", op.Kind, op.Args, result.Text, err, want)
}

func (s *session) succeeds(args env.Args) env.Result {
	result := s.do(s.op(args))
	s.require(!result.Failed, "%s failed: %.500s", args.Kind(), result.Text)
	return result
}

func (s *session) refuses(args env.Args, because string) env.Result {
	result := s.do(s.op(args))
	s.require(result.Failed && strings.Contains(result.Text, because), "%s gave %.500q; want a failure that says %q", args.Kind(), result.Text, because)
	return result
}

func (s *session) shows(args env.Args, want string) {
	got := s.succeeds(args).Text
	s.require(got == want, "%s %+v gave %.500q; want %.500q", args.Kind(), args, got, want)
}

// write takes paths and contents in turn.
func (s *session) write(pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		s.succeeds(env.Write{Path: pair[0], Content: pair[1]})
	}
}

func (s *session) holds(path, content string) { s.shows(env.Raw{Path: path}, content) }

func (s *session) lacks(path string) {
	s.require(s.do(s.op(env.Raw{Path: path})).NotFound, "%s exists", path)
}

func (s *session) cancel(op env.Op) env.Result {
	result, err := s.env.Cancel(s.ctx, env.Op{ID: op.ID, Workspace: op.Workspace, Place: op.Place})
	s.require(err == nil, "cancel: %v", err)
	return result
}

func (s *session) release(below int64) {
	err := s.env.Release(s.ctx, env.Mark{Workspace: s.workspace, Place: s.info.Place, Nonce: s.nonce, Below: below})
	s.require(err == nil, "release: %v", err)
}

// together runs the operations at the same time.
func (s *session) together(ops []env.Op) []env.Result {
	results, done := make([]env.Result, len(ops)), make(chan error, len(ops))
	for i, op := range ops {
		go func() {
			var err error
			results[i], err = s.env.Do(s.ctx, op, nil)
			done <- err
		}()
	}
	var err error
	for range ops {
		err = errors.Join(err, <-done)
	}
	s.require(err == nil, "%v", err)
	return results
}
