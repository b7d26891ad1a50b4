package core

import (
	"encoding/json"
	"slices"
)

// callsPhase runs the calls of one reply.
type callsPhase struct {
	runState
	// Reply is the position of the entry that holds the calls.
	Reply int64       `json:"reply"`
	Calls []callState `json:"calls"`
	// Logged counts the calls whose results are in the history, where they go in call order.
	Logged  int    `json:"logged,omitempty"`
	Handoff string `json:"handoff,omitempty"`
	// Held is true once a result has been kept aside, because an earlier call was slower.
	Held bool `json:"held,omitempty"`
	// Parked is when the phase began to wait for work that counts as its own.
	Parked int64 `json:"parked,omitempty"`
}

// callState is the stored progress of one call.
type callState struct {
	// Args are set once hooks have seen them, or a person is asked about them. They are final.
	Args json.RawMessage `json:"args,omitempty"`
	// Asked is true once approval was sought, and Cleared once nothing more stands in the way.
	Asked   bool `json:"asked,omitempty"`
	Cleared bool `json:"cleared,omitempty"`
	// Started is the intent: it is stored before the tool runs, and cleared when the tool parks.
	Started bool `json:"started,omitempty"`
	// Plain is true while the call does nothing but follow one operation.
	Plain bool `json:"plain,omitempty"`
	Done  bool `json:"done,omitempty"`

	// The rest is kept only for the model's own calls, on behalf of those nested in them.
	Wait      *wait     `json:"wait,omitempty"`
	Op        *binding  `json:"op,omitempty"`   // the first operation, which needs no step
	Open      []binding `json:"open,omitempty"` // later ones that are under way
	Stepped   bool      `json:"stepped,omitempty"`
	Subagents []string  `json:"subagents,omitempty"`
	// Outage is when the runner stopped answering, and Polls counts the looks at a long command.
	Outage int64 `json:"outage,omitempty"`
	Polls  int   `json:"polls,omitempty"`
	Reruns int   `json:"reruns,omitempty"`
}

func (c *callState) operations() []binding {
	if c.Op == nil {
		return c.Open
	}
	return append([]binding{*c.Op}, c.Open...)
}

// Reattaching is true if no code but Perdure's own was running.
func (p *callsPhase) Reattaching() bool {
	return !slices.ContainsFunc(p.Calls, func(c callState) bool { return !c.Done && !c.Plain && c.Wait == nil })
}
