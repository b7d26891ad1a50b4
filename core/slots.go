package core

import (
	"slices"

	"github.com/perdure/perdure/durable"
)

// slotsRecord is the queue behind [Agent.MaxRuns]. Without that limit it is never written.
type slotsRecord struct {
	// These are the names of conversations: those that were let start, and those in line.
	Started []string `json:"started,omitempty"`
	Waiting []string `json:"waiting,omitempty"`
}

var slotsDoc = durable.NewDocument[slotsRecord]("core.slots", 1).Shared()

// offer starts the conversation's next run now, or puts it in line. A subagent never waits, since
// its parent may be waiting for it.
func (s *Space) offer(tx *durable.Tx, rec *conversationRecord) {
	switch {
	case len(rec.Queue) == 0:
	case s.cfg.Agent.MaxRuns <= 0 || rec.Parent != nil:
		s.startNext(tx, rec)
	default:
		if slots := slotsDoc.Edit(tx); !slices.Contains(slots.Waiting, rec.Name) {
			slots.Waiting = append(slots.Waiting, rec.Name)
		}
	}
	s.fillSlots(tx, "")
}

// fillSlots starts the runs that there is room for. The run of the conversation named parking is
// about to wait for something outside, and takes no room.
func (s *Space) fillSlots(tx *durable.Tx, parking string) {
	if slots, _ := slotsDoc.Get(tx); len(slots.Waiting)+len(slots.Started) == 0 {
		return
	}
	slots, working := slotsDoc.Edit(tx), 0
	slots.Started = slices.DeleteFunc(slots.Started, func(name string) bool {
		rec, _ := conversationDoc(name).Get(tx)
		if status, _ := runStatus(tx, &rec); status == Running && name != parking {
			working++
		}
		return rec.Run == ""
	})
	for limit := s.cfg.Agent.MaxRuns; len(slots.Waiting) > 0 && (limit <= 0 || working < limit); {
		name := slots.Waiting[0]
		slots.Waiting = slots.Waiting[1:]
		if rec, _ := conversationDoc(name).Get(tx); rec.Run == "" && len(rec.Queue) > 0 {
			s.startNext(tx, conversationDoc(name).Edit(tx))
			slots.Started = append(slots.Started, name)
			working++
		}
	}
	if len(slots.Waiting)+len(slots.Started) == 0 {
		slotsDoc.Delete(tx)
	}
}
