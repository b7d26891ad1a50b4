package core_test

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage/storagetest"
)

// On D1 a request reads while another invocation works, so a run can end between any two reads.
func TestARunThatEndsWhileAnotherHostReadsIsNotReportedAsFailed(t *testing.T) {
	views := map[string]func(ctx context.Context, s *core.Space, id string) (core.SubmissionInfo, error){
		"submission": func(ctx context.Context, s *core.Space, id string) (core.SubmissionInfo, error) {
			return s.Submission(id).Info(ctx)
		},
		"conversation": func(ctx context.Context, s *core.Space, _ string) (core.SubmissionInfo, error) {
			info, err := s.Conversation("main").Info(ctx)
			assert.LessOrEqual(t, info.Last.AnswerEntry, info.LastEntry)
			return *info.Last, err
		},
	}
	for name, view := range views {
		for endsAt := 1; endsAt <= 8; endsAt++ {
			withAgent(t, core.Agent{}, slowModel(), func(r *rig) {
				id := r.send("hello")
				synctest.Wait()
				store := storagetest.NewFaulty(r.data.Reopen(), nil)
				reader, err := core.Open(r.ctx, core.Config{Store: store, Models: r.cfg.Models, Engine: durable.Options{Shared: true}})
				require.NoError(t, err)
				defer func() { _ = reader.Close() }()
				reads := 0
				store.SetPlan(func(storagetest.Op) storagetest.Fault {
					if reads++; reads == endsAt {
						r.answer(id)
					}
					return storagetest.None
				})
				info, err := view(r.ctx, reader, id)
				require.NoError(t, err)
				assert.Contains(t, []core.Status{core.Running, core.Done}, info.Status, "%s, read %d", name, endsAt)
			})
		}
	}
}
