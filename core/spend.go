package core

import (
	"fmt"
	"strconv"

	"github.com/perdure/perdure/model"
)

// Spend is what has been used.
type Spend struct {
	Turns int64 `json:"turns"`
	model.Usage
	Cost    Cost    `json:"cost"`
	Seconds float64 `json:"seconds"`
}

// Cost is an amount in US dollars, part or all of which may be unknown.
type Cost struct {
	// USD is the cost of the requests whose price is known.
	USD float64 `json:"usd,omitempty"`
	// Unknown is true if any request went to a model without a known price.
	Unknown bool `json:"unknown,omitempty"`
}

// String is the cost as it is shown to a person.
func (c Cost) String() string {
	switch {
	case c.Unknown && c.USD == 0:
		return "unknown"
	case c.Unknown:
		return fmt.Sprintf("$%.4f + unknown", c.USD)
	default:
		return fmt.Sprintf("$%.4f", c.USD)
	}
}

// Add returns the sum of two amounts.
func (s Spend) Add(t Spend) Spend {
	return Spend{
		Turns: s.Turns + t.Turns,
		Usage: model.Usage{
			Input: s.Input + t.Input, Output: s.Output + t.Output,
			CacheRead: s.CacheRead + t.CacheRead, CacheWrite: s.CacheWrite + t.CacheWrite,
		},
		Cost:    Cost{s.Cost.USD + t.Cost.USD, s.Cost.Unknown || t.Cost.Unknown},
		Seconds: s.Seconds + t.Seconds,
	}
}

func addSpend(byModel map[string]Spend, id string, spend Spend) map[string]Spend {
	if byModel == nil {
		byModel = map[string]Spend{}
	}
	byModel[id] = byModel[id].Add(spend)
	return byModel
}

func requestSpend(m model.Model, u model.Usage) Spend {
	spend := Spend{Turns: 1, Usage: u}
	if price := m.Info().Price; price != nil {
		spend.Cost.USD = price.Cost(u)
	} else {
		spend.Cost.Unknown = u != model.Usage{}
	}
	return spend
}

// MarshalJSON writes no amount where none is known, so that a reader cannot take it for zero.
func (c Cost) MarshalJSON() ([]byte, error) {
	if c.Unknown && c.USD == 0 {
		return []byte(`{"unknown":true}`), nil
	}
	b := strconv.AppendFloat([]byte(`{"usd":`), c.USD, 'f', -1, 64)
	if c.Unknown {
		b = append(b, `,"unknown":true`...)
	}
	return append(b, '}'), nil
}
