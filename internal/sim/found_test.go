package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// Each of these histories once broke a promise.
func TestFaultsThatWereFoundStayFixed(t *testing.T) {
	const moment = 3 * time.Millisecond
	for name, h := range map[string]History{
		"a withdrawal overtook its message in the inbox": {Platform: "shared", Steps: []Step{
			{Do: "send", Variant: 2}, {Do: "send", Variant: 2}, {Do: "send", Variant: 2, Then: moment}, {Do: "withdraw"},
		}},
		"a deposed owner acknowledged an abort from stale state": {Platform: "alarms", Steps: []Step{
			{Do: "send", Then: time.Second}, {Do: "owner", Then: time.Second},
			{Do: "send", Plan: [][]string{{"nap"}}, Then: time.Second}, {Do: "abort", Variant: 1},
		}},
		"a failed read left the inbox unapplied after a move was cancelled": {Platform: "process", Steps: []Step{
			{Do: "freeze", Variant: 5, Then: time.Second}, {Do: "read", N: 2, Variant: 10},
		}},
	} {
		for h.Seed = range uint64(16) {
			assert.Empty(t, play(t, h, Sabotage{}).Broken, name)
		}
	}
}
