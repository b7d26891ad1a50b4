package env

import "encoding/json"

// The values of [Op.Kind] for programs that a runner keeps running between operations.
const (
	KindMCP     = "mcp"
	KindMCPSafe = "mcp_safe"
	KindScript  = "script"
)

// Program is an MCP server that speaks on its standard input and output, as a runner's own
// configuration describes it.
type Program struct {
	// Command is the program and its arguments. An argument that is "." or starts with "./" is a
	// path in the workspace, unless Dir is set.
	Command []string
	// Env lists variables as NAME=VALUE.
	Env []string
	// Dir is the absolute path where it starts. The default is its private home folder, where the agent can plant nothing.
	Dir string
	// Read, Write and Network are its grants, beside the workspace.
	Read, Write []string
	Network     bool
	// Unconfined runs it with no sandbox.
	Unconfined bool
}

// MCP calls a tool of an MCP server that the runner starts and keeps, or lists its tools.
type MCP struct {
	// Server names one of the runner's programs. If it has none of that name, it runs Command with
	// Env, confined as any command is: a harness cannot ask for grants.
	Server  string   `json:"server"`
	Command []string `json:"command,omitempty"`
	Env     []string `json:"env,omitempty"`
	// Tool is empty to ask for the list.
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Safe says that the call may be repeated, so that it needs no journal.
	Safe bool `json:"safe,omitempty"`
	// Timeout is in seconds.
	Timeout float64 `json:"timeout,omitempty"`
}

// Kind returns [KindMCP], or [KindMCPSafe] for what may be repeated.
func (m MCP) Kind() string {
	if m.Safe || m.Tool == "" {
		return KindMCPSafe
	}
	return KindMCP
}

// Script runs JavaScript up to its next tool call, or its end. The answer is a [ScriptState]. A
// script can do nothing but compute and ask for calls, so this changes nothing.
type Script struct {
	// Run is a random name for one execution.
	Run string `json:"run"`
	// Step is 0 to start, and then counts the calls that were answered. The latest may be sent again.
	Step int `json:"step,omitempty"`

	// Code, the clock in Unix milliseconds and the seed of Math.random are for step 0.
	Code string `json:"code,omitempty"`
	Now  int64  `json:"now,omitempty"`
	Seed string `json:"seed,omitempty"`

	// Value is what the last call gives the script. With Failed, it is the text of an error to throw.
	Value  json.RawMessage `json:"value,omitempty"`
	Failed bool            `json:"failed,omitempty"`

	// Stop ends the execution.
	Stop bool `json:"stop,omitempty"`
}

// Kind returns [KindScript].
func (Script) Kind() string { return KindScript }

// ScriptState is where a [Script] stands: at a call if Tool is set, and otherwise at its end.
type ScriptState struct {
	// Output is what it printed since the last step.
	Output    string          `json:"output,omitempty"`
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`
	// Error says why it ended early.
	Error string `json:"error,omitempty"`
	// Lost means that the runner does not have this execution at this step. Start another.
	Lost bool `json:"lost,omitempty"`
}
