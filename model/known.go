package model

import "strings"

// knownModel holds published facts about a model. The zero value is an unknown model. The figures
// are those in the catalogue of the npm package @earendil-works/pi-ai 1.6.1. Where that has no cache
// price, the price of input stands in.
type knownModel struct {
	name              string
	window, maxOutput int
	thinking          thinkingStyle
	rates, long       rates
	longAbove         int64
}

type thinkingStyle int

const (
	mayThink thinkingStyle = iota
	alwaysThinks
	neverThinks
	thinksByBudget // takes a number of tokens, not an effort
)

type rates struct{ input, output, cacheRead, cacheWrite float64 }

func (r rates) price() *Price {
	if r == (rates{}) {
		return nil
	}
	return &Price{Input: r.input, Output: r.output, CacheRead: r.cacheRead, CacheWrite: r.cacheWrite}
}

func (m knownModel) price() *Price {
	p := m.rates.price()
	if p != nil {
		p.Long, p.LongAbove = m.long.price(), m.longAbove
	}
	return p
}

// lookUp finds a model by its name, which may end in a date. The price of a dated snapshot can differ.
func lookUp(models []knownModel, name string) knownModel {
	for _, m := range models {
		if name == m.name {
			return m
		}
		if date, ok := strings.CutPrefix(name, m.name+"-20"); ok && len(date) >= 6 && strings.Trim(date, "0123456789-") == "" {
			m.rates = rates{}
			return m
		}
	}
	return knownModel{}
}

var openAIModels = [...]knownModel{
	{name: "gpt-4.1", window: 1047576, thinking: neverThinks, rates: rates{2, 8, 0.5, 2}},
	{name: "gpt-4.1-mini", window: 1047576, thinking: neverThinks, rates: rates{0.4, 1.6, 0.1, 0.4}},
	{name: "gpt-4o", window: 128000, thinking: neverThinks, rates: rates{2.5, 10, 1.25, 2.5}},
	{name: "gpt-4o-mini", window: 128000, thinking: neverThinks, rates: rates{0.15, 0.6, 0.075, 0.15}},
	{name: "gpt-5", window: 400000, thinking: alwaysThinks, rates: rates{1.25, 10, 0.125, 1.25}},
	{name: "gpt-5-mini", window: 400000, thinking: alwaysThinks, rates: rates{0.25, 2, 0.025, 0.25}},
	{name: "gpt-5-nano", window: 400000, thinking: alwaysThinks, rates: rates{0.05, 0.4, 0.005, 0.05}},
	{name: "gpt-5.1", window: 400000, thinking: mayThink, rates: rates{1.25, 10, 0.125, 1.25}},
	{name: "gpt-5.2", window: 400000, thinking: mayThink, rates: rates{1.75, 14, 0.175, 1.75}},
	{name: "gpt-5.3-codex", window: 400000, thinking: mayThink, rates: rates{1.75, 14, 0.175, 1.75}},
	{name: "gpt-5.4", window: 272000, thinking: mayThink, rates: rates{2.5, 15, 0.25, 2.5},
		longAbove: 272000, long: rates{5, 22.5, 0.5, 5}},
	{name: "gpt-5.4-mini", window: 400000, thinking: mayThink, rates: rates{0.75, 4.5, 0.075, 0.75}},
	{name: "gpt-5.4-nano", window: 400000, thinking: mayThink, rates: rates{0.2, 1.25, 0.02, 0.2}},
	{name: "gpt-5.5", window: 272000, thinking: mayThink, rates: rates{5, 30, 0.5, 5},
		longAbove: 272000, long: rates{10, 45, 1, 10}},
	{name: "gpt-5.6-luna", window: 272000, thinking: mayThink, rates: rates{0.2, 1.2, 0.02, 0.25},
		longAbove: 272000, long: rates{0.4, 1.8, 0.04, 0.5}},
	{name: "gpt-5.6-sol", window: 272000, thinking: mayThink, rates: rates{4, 20, 0.4, 5},
		longAbove: 272000, long: rates{8, 30, 0.8, 10}},
	{name: "gpt-5.6-terra", window: 272000, thinking: mayThink, rates: rates{2, 12, 0.2, 2.5},
		longAbove: 272000, long: rates{4, 18, 0.4, 5}},
	{name: "gpt-6-astra", window: 272000, thinking: alwaysThinks, rates: rates{10, 50, 1, 12.5},
		longAbove: 272000, long: rates{20, 75, 2, 25}},
	{name: "gpt-6-luna", window: 272000, thinking: mayThink, rates: rates{0.1, 0.5, 0.01, 0.125},
		longAbove: 272000, long: rates{0.2, 0.75, 0.02, 0.25}},
	{name: "gpt-6-sol", window: 272000, thinking: mayThink, rates: rates{2, 10, 0.2, 2.5},
		longAbove: 272000, long: rates{4, 15, 0.4, 5}},
	{name: "gpt-6.1-sol", window: 272000, thinking: alwaysThinks, rates: rates{2, 10, 0.1, 2.5},
		longAbove: 272000, long: rates{4, 15, 0.2, 5}},
	{name: "gpt-6.1-terra", window: 272000, thinking: mayThink, rates: rates{1, 5, 0.05, 1.25},
		longAbove: 272000, long: rates{2, 7.5, 0.1, 2.5}},
	{name: "gpt-6.2-astra", window: 272000, thinking: alwaysThinks, rates: rates{8, 40, 0.4, 10},
		longAbove: 272000, long: rates{16, 60, 0.8, 20}},
	{name: "gpt-6.2-sol", window: 272000, thinking: alwaysThinks, rates: rates{2, 10, 0.1, 2.5},
		longAbove: 272000, long: rates{4, 15, 0.2, 5}},
	{name: "o3", window: 200000, thinking: alwaysThinks, rates: rates{2, 8, 0.5, 2}},
}

var anthropicModels = [...]knownModel{
	{name: "claude-fable-5", window: 1000000, maxOutput: 128000, thinking: alwaysThinks, rates: rates{10, 50, 1, 12.5}},
	{name: "claude-fable-5-1", window: 1000000, maxOutput: 128000, thinking: alwaysThinks, rates: rates{10, 50, 0.25, 12.5}},
	{name: "claude-fable-5-2", window: 1000000, maxOutput: 128000, thinking: alwaysThinks, rates: rates{8, 40, 0.2, 10}},
	{name: "claude-haiku-4-5-20251001", window: 200000, maxOutput: 64000, thinking: thinksByBudget, rates: rates{1, 5, 0.1, 1.25}},
	{name: "claude-haiku-4-5", window: 200000, maxOutput: 64000, thinking: thinksByBudget, rates: rates{1, 5, 0.1, 1.25}},
	{name: "claude-haiku-5-5", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{0.1, 0.5, 0.01, 0.125},
		longAbove: 100000, long: rates{0.5, 2.5, 0.05, 0.625}},
	{name: "claude-opus-4-5-20251101", window: 200000, maxOutput: 64000, thinking: thinksByBudget, rates: rates{5, 25, 0.5, 6.25}},
	{name: "claude-opus-4-5", window: 200000, maxOutput: 64000, thinking: thinksByBudget, rates: rates{5, 25, 0.5, 6.25}},
	{name: "claude-opus-4-6", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{5, 25, 0.5, 6.25}},
	{name: "claude-opus-4-7", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{5, 25, 0.5, 6.25}},
	{name: "claude-opus-4-8", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{5, 25, 0.5, 6.25}},
	{name: "claude-opus-5", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{5, 25, 0.5, 6.25}},
	{name: "claude-opus-5-5", window: 1000000, maxOutput: 128000, thinking: alwaysThinks, rates: rates{4, 20, 0.2, 5}},
	{name: "claude-sonnet-4-5-20250929", window: 200000, maxOutput: 64000, thinking: thinksByBudget, rates: rates{3, 15, 0.3, 3.75}},
	{name: "claude-sonnet-4-5", window: 200000, maxOutput: 64000, thinking: thinksByBudget, rates: rates{3, 15, 0.3, 3.75}},
	{name: "claude-sonnet-4-6", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{3, 15, 0.3, 3.75}},
	{name: "claude-sonnet-5", window: 1000000, maxOutput: 128000, thinking: mayThink, rates: rates{2, 10, 0.2, 2.5}},
	{name: "claude-sonnet-5-5", window: 1000000, maxOutput: 128000, thinking: alwaysThinks, rates: rates{2, 10, 0.1, 2.5}},
}
