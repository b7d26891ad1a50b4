// Package sim plays seeded histories of clients, hosts, a store, a scripted model and a runner on
// a fake clock, with faults, and holds each one to Perdure's promises. The engine, the agent layer
// and the runner's client are the real ones. The checker shares no code with them: it reads the
// batches that land in the store, and what clients, tools and the runner have seen.
package sim

import (
	"time"

	"pgregory.net/rapid"

	"github.com/perdure/perdure/storage/storagetest"
)

// History is everything that one simulation does. Only the order in which Go runs the goroutines
// that are ready at one instant is not in it.
type History struct {
	// Platform is "process" (keeps its own timers), "alarms" (woken by its host) or "shared" (two
	// engines, a lease and the inbox).
	Platform string
	// Park lets calls stop waiting for long commands. SmallWindow makes compactions frequent.
	Park, SmallWindow bool
	MaxRuns           int
	// Seed gives the ids, and the time that each commit takes.
	Seed  uint64
	Steps []Step
}

// Step is something that a client starts or that goes wrong. Clients do not wait for each other.
type Step struct {
	Do string
	// N picks the conversation, message or task. For a fault, it is how many operations pass first.
	N int
	// Variant picks among the forms of the step.
	Variant int
	// Plan is, for a message, the tools that the model calls in each turn.
	Plan [][]string
	// Then is the time until the next step.
	Then time.Duration
}

var (
	toolNames = []string{"bash", "slow", "once", "gated", "nap", "agent", "background", "job", "steps"}

	// A step is listed as often as it should come.
	stepNames = []string{
		"send", "send", "send", "send", "send", "send", "resend", "answer", "answer", "abort", "withdraw", "watch",
		"fork", "erase", "prune", "reset", "compact", "task", "signal", "abort task", "export", "freeze",
		"kill", "store", "store", "store", "read", "read", "network", "network", "outage", "wipe", "model", "owner", "wake", "clock",
	}

	storeFaults = []storagetest.Fault{
		storagetest.CrashBefore, storagetest.CrashAfter, storagetest.FailBefore, storagetest.FailAfter,
		storagetest.LandLate, storagetest.LandAfterClaim,
	}

	pauses = []time.Duration{0, 0, time.Millisecond, 3 * time.Millisecond, 10 * time.Millisecond, 40 * time.Millisecond, time.Second, 4 * time.Second, time.Minute}
)

// Histories generates histories, which shrink towards fewer and plainer steps.
func Histories() *rapid.Generator[History] {
	plans := rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom(toolNames), 1, 3), 0, 3)
	// rapid favours small numbers, so the index is scattered to give every step its share.
	names := rapid.Map(rapid.Uint32(), func(n uint32) string { return stepNames[uint64(n)*2654435761%uint64(len(stepNames))] })
	steps := rapid.Custom(func(t *rapid.T) Step {
		s := Step{Do: names.Draw(t, "do"), N: rapid.IntRange(0, 7).Draw(t, "n"), Variant: rapid.IntRange(0, 11).Draw(t, "variant")}
		if s.Do == "send" {
			s.Plan = plans.Draw(t, "plan")
		}
		s.Then = rapid.SampledFrom(pauses).Draw(t, "then")
		return s
	})
	return rapid.Custom(func(t *rapid.T) History {
		h := History{
			Platform: rapid.SampledFrom([]string{"process", "alarms", "shared"}).Draw(t, "platform"),
			Park:     rapid.Bool().Draw(t, "park"), SmallWindow: rapid.Bool().Draw(t, "small window"),
			MaxRuns: rapid.SampledFrom([]int{0, 0, 0, 1}).Draw(t, "max runs"), Seed: rapid.Uint64().Draw(t, "seed"),
		}
		for range 3 { // one slice is short on average
			h.Steps = append(h.Steps, rapid.SliceOfN(steps, 0, 16).Draw(t, "steps")...)
		}
		return h
	})
}
