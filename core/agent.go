package core

import (
	"context"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/model"
)

// Agent says what a space's conversations can do. Its zero value is a plain chat with the
// platform's model.
type Agent struct {
	// Model is PROVIDER/NAME. If empty, the platform's setting is used.
	Model string
	// Fallback takes over for the rest of a run when Model refuses a request or keeps failing.
	Fallback     string
	Instructions string
	Thinking     model.Thinking
	Tools        []Tool
	Hooks        Hooks
	// Tasks are the application's own kinds of durable task.
	Tasks      []durable.Definition
	Extensions []Extension
	// Approvals decide which calls need a person. The first rule that matches wins.
	Approvals []Rule
	// Budget bounds each run, and DailyBudget the whole space for each UTC day.
	Budget, DailyBudget Budget
	// MaxRuns, if positive, is how many runs may be at work in the space before new ones queue.
	// Subagents do not count, nor does a run while it waits for a person or a signal.
	MaxRuns int
	// NoCompaction keeps the whole history in the context, however long it grows.
	NoCompaction bool
	// Retry says how often a failing model request is sent. The default is 10 attempts, with
	// pauses from one second to two minutes.
	Retry durable.RetryPolicy
}

// Extension is a bundle that conversations can select and that can be replaced while they run.
type Extension struct {
	Name string
	// Optional extensions apply only to conversations that name them in their [Settings].
	Optional bool
	// Instructions is a section of the system prompt.
	Instructions string
	// Prompt returns another section. It is asked once a run, and again after a restart or a
	// compaction. To keep prompt caches warm, it should not change: see [Conversation.Snapshot].
	Prompt func(ctx context.Context, conv *Conversation) (string, error)
	Tools  []Tool
	// MoreTools returns tools that can change. It is asked before each request and its calls.
	MoreTools func(ctx context.Context, conv *Conversation) ([]Tool, error)
	Hooks     Hooks
	Tasks     []durable.Definition
	Endpoints map[string]Endpoint
}

// Hooks step into a run. Any may be nil. After a crash a hook can run again for the same event.
type Hooks struct {
	// BeforeRequest may change the request; to change its messages it replaces History with a
	// changed clone. Nothing of that is stored. An error fails the run.
	BeforeRequest func(ctx context.Context, conv *Conversation, req *model.Request) error
	// AfterRequest may change the reply before it is stored. An error fails the run.
	AfterRequest func(ctx context.Context, conv *Conversation, reply *model.Reply) error
	// BeforeTool may change call.Args, before any approval. An error goes to the model in place of the call.
	BeforeTool func(ctx context.Context, call *Call) error
	// AfterTool may change the result before it is stored. An error replaces it.
	AfterTool func(ctx context.Context, call *Call, result *Result) error
	// BeforeEnd sees the final answer. Any text that it returns sends the agent back to work.
	BeforeEnd func(ctx context.Context, conv *Conversation, answer string) (again string, err error)
	// OnErase removes what the extension keeps about a conversation outside that conversation's
	// own scope, in the commit that erases it.
	OnErase func(tx *durable.Tx, conv ConversationInfo)
	// OnPrune removes what the extension derived from a conversation's older entries, in the commit
	// that drops them.
	OnPrune func(tx *durable.Tx, conv ConversationInfo)
}

// Settings are one conversation's departures from the [Agent]. They apply from its next request.
type Settings struct {
	Model string `json:"model,omitempty"`
	// Instructions replace the agent's own. Those of extensions stay.
	Instructions string         `json:"instructions,omitempty"`
	Thinking     model.Thinking `json:"thinking,omitempty"`
	// Tools, unless nil, names the only tools on offer. A name may hold '*'.
	Tools []string `json:"tools,omitzero"`
	// Extensions, unless nil, names the only extensions in use.
	Extensions []string `json:"extensions,omitzero"`
	// Budget lowers the agent's budget for each run. It cannot raise it.
	Budget Budget `json:"budget,omitzero"`
	// Approvals hold back calls that the agent's rules would let through. They cannot let more through.
	Approvals []Rule `json:"approvals,omitempty"`
	// Folder names where tools act, on a host that has several folders. See [env.WithFolder].
	// Leaving it empty keeps the one that the conversation has.
	Folder string `json:"folder,omitempty"`
}

var defaultRetry = durable.RetryPolicy{Attempts: 10, First: time.Second, Max: 2 * time.Minute}
