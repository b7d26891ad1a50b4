// Package settings is what perdure.toml says. The command line reads the file; every host,
// the native one included, gets the result as JSON in one variable.
package settings

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/tools/mcp"
)

// Variable holds the settings as JSON.
const Variable = "PERDURE_SETTINGS"

// Settings is the whole file.
type Settings struct {
	Model Model `toml:"model" json:"model,omitzero"`
	// Instructions are added to the agent's own.
	Instructions string `toml:"instructions" json:"instructions,omitempty"`
	// Approvals come before the agent's own rules.
	Approvals   []core.Rule `toml:"approvals" json:"approvals,omitempty"`
	Budget      core.Budget `toml:"budget" json:"budget,omitzero"`
	DailyBudget core.Budget `toml:"daily_budget" json:"daily_budget,omitzero"`
	// MaxRuns is how many runs of one space work at once. The rest wait their turn.
	MaxRuns int                   `toml:"max_runs" json:"max_runs,omitempty"`
	Sandbox Sandbox               `toml:"sandbox" json:"sandbox,omitzero"`
	MCP     map[string]mcp.Server `toml:"mcp" json:"mcp,omitempty"`
	// TimeZone is the IANA zone of schedules that name none. PERDURE_TIME_ZONE wins over it.
	TimeZone string `toml:"time_zone" json:"time_zone,omitempty"`
	// CodeMode lets the model call tools from a script.
	CodeMode bool `toml:"code_mode" json:"code_mode,omitempty"`
}

// Model is the table [model]. A variable that says the same thing wins over it.
type Model struct {
	// ID and Fallback are PROVIDER/NAME.
	ID            string         `toml:"id" json:"id,omitempty"`
	Fallback      string         `toml:"fallback" json:"fallback,omitempty"`
	Thinking      model.Thinking `toml:"thinking" json:"thinking,omitempty"`
	BaseURL       string         `toml:"base_url" json:"base_url,omitempty"`
	ContextWindow int            `toml:"context_window" json:"context_window,omitempty"`
	Price         string         `toml:"price" json:"price,omitempty"`
	IdleTimeout   string         `toml:"idle_timeout" json:"idle_timeout,omitempty"`
	Dialect       string         `toml:"dialect" json:"dialect,omitempty"`
}

// Sandbox is the table [sandbox], for a runner that the command line starts.
type Sandbox struct {
	// Level is "auto", "full", "reduced" or "none".
	Level   string   `toml:"level" json:"level,omitempty"`
	Read    []string `toml:"read" json:"read,omitempty"`
	Write   []string `toml:"write" json:"write,omitempty"`
	Network bool     `toml:"network" json:"network,omitempty"`
	Env     []string `toml:"env" json:"env,omitempty"`
}

// Read parses [Variable]. A name that it does not know is an error, since it may be a misspelt limit.
func Read(getenv func(string) string) (s Settings, err error) {
	text := strings.TrimSpace(strings.TrimPrefix(getenv(Variable), "\ufeff"))
	if text == "" {
		return s, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return Settings{}, fmt.Errorf("%s: %w", Variable, err)
	}
	if decoder.InputOffset() != int64(len(text)) {
		return Settings{}, fmt.Errorf("%s: there is text after the JSON object", Variable)
	}
	if s.MaxRuns < 0 {
		return Settings{}, fmt.Errorf("%s: max_runs cannot be negative", Variable)
	}
	return s, nil
}

// Encode returns the value for [Variable]. It fails for a budget that is not a finite number.
func (s Settings) Encode() (string, error) {
	text, err := json.Marshal(s)
	return string(text), err
}

// Under returns a getenv in which the table [model] stands in for the variables that are not set.
func (s Settings) Under(getenv func(string) string) func(string) string {
	m := s.Model
	standIns := map[string]string{
		"PERDURE_MODEL": m.ID, "PERDURE_PRICE": m.Price, "PERDURE_IDLE_TIMEOUT": m.IdleTimeout, "PERDURE_DIALECT": m.Dialect,
	}
	if m.ContextWindow != 0 {
		standIns["PERDURE_CONTEXT_WINDOW"] = strconv.Itoa(m.ContextWindow)
	}
	// The address is that of one provider, and must not be sent another's key.
	if strings.HasPrefix(cmp.Or(m.ID, getenv("PERDURE_MODEL")), "anthropic/") {
		standIns["ANTHROPIC_BASE_URL"] = m.BaseURL
	} else {
		standIns["OPENAI_BASE_URL"] = m.BaseURL
	}
	return func(name string) string { return cmp.Or(getenv(name), standIns[name]) }
}

// Apply returns the agent with what the settings say about any agent.
func (s Settings) Apply(a core.Agent) core.Agent {
	a.Fallback, a.Thinking = cmp.Or(s.Model.Fallback, a.Fallback), cmp.Or(s.Model.Thinking, a.Thinking)
	if s.Instructions != "" {
		a.Instructions = strings.TrimSpace(a.Instructions + "\n\n" + s.Instructions)
	}
	a.MaxRuns = cmp.Or(s.MaxRuns, a.MaxRuns)
	a.Approvals = slices.Concat(s.Approvals, a.Approvals)
	a.Budget, a.DailyBudget = over(s.Budget, a.Budget), over(s.DailyBudget, a.DailyBudget)
	return a
}

func over(a, b core.Budget) core.Budget {
	return core.Budget{
		Turns: cmp.Or(a.Turns, b.Turns), Tokens: cmp.Or(a.Tokens, b.Tokens),
		USD: cmp.Or(a.USD, b.USD), Seconds: cmp.Or(a.Seconds, b.Seconds),
	}
}
