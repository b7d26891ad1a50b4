package core_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/storage/storagetest"
)

// rig is a space on a store that outlives it, with a scripted model and a fake clock.
type rig struct {
	*testing.T
	ctx   context.Context
	cfg   core.Config
	model *scripted.Model
	data  *memory.Store
	store *storagetest.Faulty
	space *core.Space
	conv  *core.Conversation
}

func withAgent(t *testing.T, agent core.Agent, m *scripted.Model, test func(r *rig)) {
	t.Helper()
	withConfig(t, core.Config{Agent: agent}, m, test)
}

func withConfig(t *testing.T, cfg core.Config, m *scripted.Model, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		if cfg.Models == nil {
			cfg.Models = core.OneModel(m)
		}
		r := &rig{T: t, ctx: t.Context(), cfg: cfg, model: m, data: memory.New()}
		r.open()
		defer func() { _ = r.space.Close() }()
		test(r)
		r.checkStore()
	})
}

func (r *rig) open() {
	r.store = storagetest.NewFaulty(r.data.Reopen(), nil)
	r.cfg.Store = r.store
	var err error
	r.space, err = core.Open(r.ctx, r.cfg)
	require.NoError(r.T, err)
	r.conv = r.space.Conversation("main")
}

// restart kills the host once all its goroutines are blocked, and starts another.
func (r *rig) restart() {
	synctest.Wait()
	r.store.Crash()
	_ = r.space.Close()
	r.open()
	synctest.Wait()
}

func (r *rig) checkStore() {
	synctest.Wait()
	checktest.Store(r.T, r.data.Reopen())
}

func (r *rig) send(text string) string { return r.submit(core.Input{Text: text}) }

func (r *rig) submit(in core.Input) string {
	r.Helper()
	sub, err := r.conv.Send(r.ctx, in)
	require.NoError(r.T, err)
	return sub.ID
}

func (r *rig) answer(id string) string {
	r.Helper()
	answer, err := r.space.Submission(id).Wait(r.ctx)
	require.NoError(r.T, err)
	return answer
}

func (r *rig) ask(text string) string {
	r.Helper()
	return r.answer(r.send(text))
}

func (r *rig) failure(id string, status core.Status) string {
	r.Helper()
	_, err := r.space.Submission(id).Wait(r.ctx)
	var failure *core.RunError
	require.ErrorAs(r.T, err, &failure)
	assert.Equal(r.T, status, failure.Status)
	return failure.Reason
}

func (r *rig) state(id string) core.SubmissionInfo {
	r.Helper()
	synctest.Wait()
	info, err := r.space.Submission(id).Info(r.ctx)
	require.NoError(r.T, err)
	return info
}

func (r *rig) info() core.ConversationInfo {
	r.Helper()
	synctest.Wait()
	info, err := r.conv.Info(r.ctx)
	require.NoError(r.T, err)
	return info
}

func (r *rig) entries(conv *core.Conversation) (entries []core.Entry) {
	r.Helper()
	for e, err := range conv.All(r.ctx, 0) {
		require.NoError(r.T, err)
		entries = append(entries, e)
	}
	return entries
}

func (r *rig) kinds() string {
	var kinds []string
	for _, e := range r.entries(r.conv) {
		kinds = append(kinds, e.Kind)
	}
	return strings.Join(kinds, " ")
}

// results are the texts of the stored tool results.
func (r *rig) results() (texts []string) {
	for _, e := range r.entries(r.conv) {
		if e.Kind == core.KindTool {
			texts = append(texts, e.Message.Text)
		}
	}
	return texts
}

func (r *rig) lastRequest() scripted.Request {
	requests := r.model.Requests()
	return requests[len(requests)-1]
}

func texts(messages []model.Message) (texts []string) {
	for _, m := range messages {
		texts = append(texts, m.Text)
	}
	return texts
}

// dump is every key and value in the store.
func (r *rig) dump() string {
	synctest.Wait()
	var b strings.Builder
	for row, err := range storage.All(r.ctx, r.data, storage.Scan{Range: storage.Prefix("")}) {
		require.NoError(r.T, err)
		b.WriteString(row.Key + "=" + string(row.Value) + "\n")
	}
	return b.String()
}

func (r *rig) wake() storage.Wake {
	synctest.Wait()
	head, err := r.data.Head(r.ctx)
	require.NoError(r.T, err)
	return head.Wake
}

// journal records outside effects, which outlive a crash.
type journal struct {
	mu    sync.Mutex
	lines []string
}

func (j *journal) add(line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines, line)
}

func (j *journal) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return append([]string(nil), j.lines...)
}

type say struct {
	Text string `json:"text"`
}

// recorder is a tool with an effect: it notes its text and returns it.
func (j *journal) recorder(name string) core.Tool {
	return core.NewTool(name, "Record a text.", func(_ context.Context, _ *core.Call, in say) (string, error) {
		j.add(in.Text)
		return in.Text, nil
	})
}

func tool(name string, fn func(ctx context.Context, call *core.Call) (string, error)) core.Tool {
	return core.NewTool(name, "A test tool.", func(ctx context.Context, call *core.Call, _ struct{}) (string, error) { return fn(ctx, call) })
}

func agentWith(tools ...core.Tool) core.Agent { return core.Agent{Tools: tools} }

var hanging = tool("hang", func(ctx context.Context, _ *core.Call) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
})

func call(name, text string) scripted.Step { return scripted.Call(name, say{text}) }

// parrot answers each message with its own text.
func parrot() *scripted.Model {
	return scripted.New(scripted.Func(func(_ context.Context, req scripted.Request) scripted.Step {
		return scripted.Say("re: " + req.Last(model.User).Text)
	}))
}
