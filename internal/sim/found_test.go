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
			{Do: "send", Plan: [][]string{{"slow"}}, Then: time.Second}, {Do: "abort", Variant: 1},
		}},
	} {
		for h.Seed = range uint64(16) {
			assert.Empty(t, play(t, h, Sabotage{}).Broken, name)
		}
	}
}

// The message is acknowledged by a commit that also aborts and prunes it, and so holds only its deletion.
func TestAMessageMayBeGoneByTheCommitThatAcknowledgesIt(t *testing.T) {
	h := History{Platform: "process", Steps: []Step{{Do: "send"}, {Do: "prune"}, {Do: "send"}, {Do: "abort"}}}
	for h.Seed = range uint64(16) {
		assert.Empty(t, play(t, h, Sabotage{}).Broken)
	}
}

// Cancelling a move takes a new claim and then empties the inbox. No failed read may leave it full.
func TestTheInboxIsAppliedAfterAnyFailedRead(t *testing.T) {
	for after := range 10 {
		h := History{Platform: "process", Steps: []Step{{Do: "freeze", Variant: 5, Then: time.Second}, {Do: "read", N: after, Variant: 2}}}
		assert.Empty(t, play(t, h, Sabotage{}).Broken, "read %d", after)
	}
}
