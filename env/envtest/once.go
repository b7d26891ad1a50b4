package envtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/perdure/perdure/env"
)

// grow is an edit that would apply again and again.
var grow = env.Edit{Path: "f", OldText: "end", NewText: "+end"}

func onceCases() []Case {
	return []Case{
		{Name: "the place is stable", run: func(s *session) {
			again, err := s.env.Info(s.ctx)
			s.require(err == nil && again == s.info && again.Address != "" && again.Journal != "", "info was %+v, then %+v, %v", s.info, again, err)
		}},
		{Name: "a repeated change happens once", run: func(s *session) {
			s.write("f", "end")
			op := s.op(grow)
			results := s.together(slices.Repeat([]env.Op{op}, 6))
			for _, result := range append(results, s.do(op), s.cancel(op)) {
				s.require(!result.Failed && result.Text == results[0].Text && result.Diff == results[0].Diff, "got %+v, then %+v", results[0], result)
			}
			s.holds("f", "+end")
		}},
		{Name: "a repeated failure stays a failure", run: func(s *session) {
			op := s.op(grow)
			s.require(s.do(op).NotFound, "an edit of a missing file must say so")
			s.write("f", "end")
			s.require(s.do(op).NotFound, "the same id gave another result")
			s.holds("f", "end")
		}},
		{Name: "an id keeps its arguments", run: func(s *session) {
			op := s.op(env.Write{Path: "f", Content: "<one>"})
			s.do(op)
			op.Args = json.RawMessage(`{ "content": "<one>", "path": "f" }`)
			s.require(!s.do(op).Failed, "the same arguments in other JSON were refused")
			op.Args = json.RawMessage(`{"path":"f","content":"two"}`)
			s.fails(op, env.ErrConflict)
			s.holds("f", "<one>")
			op.ID.Sub++
			s.do(op)
			s.holds("f", "two")
		}},
		{Name: "a cancel that overtakes its start wins", run: func(s *session) {
			op := s.op(env.Write{Path: "f", Content: "x"})
			s.require(s.cancel(op).Failed && s.do(op).Failed && s.cancel(op).Failed, "the operation was not reported as cancelled")
			s.lacks("f")
		}},
		{Name: "a released id never runs", run: func(s *session) {
			s.write("f", "end")
			done, late, kept := s.op(grow), s.op(grow), s.op(grow)
			s.do(done)
			s.do(kept)
			s.release(kept.ID.Seq)
			s.release(2) // an old mark that arrives late lowers nothing
			s.fails(done, env.ErrUnknown)
			s.fails(late, env.ErrUnknown)
			s.require(!s.do(kept).Failed, "the operation at the mark was forgotten")
			s.holds("f", "++end")
			late.ID.Nonce += "x"
			s.do(late)
			s.holds("f", "+++end")
		}},
		{Name: "another place's operation is not run", run: func(s *session) {
			for _, place := range []env.Place{{Address: s.info.Address, Journal: "other"}, {Address: "elsewhere", Journal: s.info.Journal}} {
				op := s.op(env.Write{Path: "f"})
				op.Place = place
				s.fails(op, env.ErrReplaced)
				_, err := s.env.Cancel(s.ctx, op)
				s.require(errors.Is(err, env.ErrReplaced), "cancel gave %v", err)
			}
			s.lacks("f")
		}},
		{Name: "an inherited operation is read and never started", run: func(s *session) {
			s.write("f", "end")
			done, pending := s.op(grow), s.op(grow)
			original := s.do(done)
			inherit := func(op env.Op) env.Op {
				op.Inherited, op.Workspace = true, "copy"
				return op
			}
			s.require(s.do(inherit(done)).Text == original.Text, "the copy got another result")
			s.fails(inherit(pending), env.ErrUnknown)
			s.holds("f", "+end")
			s.do(pending) // the source is not hindered
			s.holds("f", "++end")
		}},
		// Parallel tool calls edit different lines of one file, and no edit may undo another.
		{Name: "parallel edits of one file all land", run: func(s *session) {
			var content string
			var ops []env.Op
			for i := range 12 {
				content += fmt.Sprintf("old %d;\n", i)
				ops = append(ops, s.op(env.Edit{Path: "f", OldText: fmt.Sprintf("old %d;", i), NewText: fmt.Sprintf("new %d;", i)}))
			}
			s.write("f", content)
			s.together(ops)
			s.holds("f", strings.ReplaceAll(content, "old", "new"))
		}},
		{Name: "bad requests are refused", run: func(s *session) {
			op := s.op(env.Read{})
			op.Args = json.RawMessage(`{"path":7}`)
			s.require(s.do(op).Failed, "a number was taken for a path")
			op.Kind = "teleport"
			s.require(s.do(op).Failed, "an unknown kind was accepted")
			for _, id := range []env.ID{{}, {Nonce: "../x", Seq: 1}, {Nonce: s.nonce, Seq: -1}} {
				op = s.op(env.Write{Path: "f"})
				op.ID = id
				_, err := s.env.Do(s.ctx, op, nil)
				s.require(err != nil, "the id %+v was accepted", id)
			}
			s.lacks("f")
			s.require(s.do(s.op(env.Bash{Command: "true"})).Failed != s.info.Shell, "bash does not agree with Info.Shell")
		}},
	}
}
