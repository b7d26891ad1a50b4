package core

import "github.com/perdure/perdure/durable"

// The line behind [Agent.MaxRuns]. Without that limit none of it is written.
var (
	lineDoc    = durable.NewDocument[lineRecord]("core.line", 1).Shared() // absent while nobody waits
	ticketDocs = durable.NewDocument[string]("core.ticket", 1).Shared()   // the name of the conversation that holds it
	slotDocs   = durable.NewDocument[bool]("core.slot", 1).Shared()       // at the name of one whose run may be at work
)

// lineRecord counts the tickets that were given out, and those whose turn has come.
type lineRecord struct {
	Given  int64 `json:"given"`
	Called int64 `json:"called"`
}

// limited is false for a subagent, since its parent may be waiting for it.
func (s *Space) limited(rec *conversationRecord) bool {
	return s.cfg.Agent.MaxRuns > 0 && rec.Parent == nil
}

// offer starts the conversation's next run now, or puts it in line.
func (s *Space) offer(tx *durable.Tx, rec *conversationRecord) {
	switch {
	case len(rec.Queue) == 0:
	case !s.limited(rec):
		s.startNext(tx, rec)
	case rec.Ticket == 0:
		line := lineDoc.Edit(tx)
		line.Given++
		rec.Ticket = line.Given
		ticketDocs.At(ticketKey(rec.Ticket)).Set(tx, rec.Name)
	}
	s.fillSlots(tx)
}

// takeSlot counts a run as at work. One that wakes does so even if there is no room.
func (s *Space) takeSlot(tx *durable.Tx, rec *conversationRecord) {
	if s.limited(rec) {
		slotDocs.At(rec.Name).Set(tx, true)
	}
}

// leaveSlot is for a run that ends, or is about to wait for something outside.
func (s *Space) leaveSlot(tx *durable.Tx, rec *conversationRecord) {
	if s.limited(rec) {
		slotDocs.At(rec.Name).Delete(tx)
	}
}

// leaveLine is for a conversation that is erased, whatever the limit is by then.
func leaveLine(tx *durable.Tx, rec *conversationRecord) {
	if rec.Ticket != 0 {
		ticketDocs.At(ticketKey(rec.Ticket)).Delete(tx)
	}
	if rec.Parent == nil {
		slotDocs.At(rec.Name).Delete(tx)
	}
}

// fillSlots starts the runs that there is room for.
func (s *Space) fillSlots(tx *durable.Tx) {
	if line, waiting := lineDoc.Get(tx); waiting && s.cfg.Agent.MaxRuns > 0 {
		s.callLine(tx, int64(freeSlots(tx, s.cfg.Agent.MaxRuns)))
	} else if waiting {
		s.callLine(tx, line.Given)
	}
}

func freeSlots(tx *durable.Tx, limit int) (free int) {
	page := durable.Page{Limit: limit}
	for free = limit; free > 0; {
		slots := slotDocs.List(tx, page)
		for _, slot := range slots {
			page.After = slot.Key
			if rec, _ := conversationDoc(slot.Key).Get(tx); rec.Run == "" {
				slotDocs.At(slot.Key).Delete(tx)
			} else if status, _ := runStatus(tx, &rec); status == Running {
				free--
			}
		}
		if len(slots) < page.Limit {
			break
		}
	}
	return free
}

// callLine starts up to room runs, first come first.
func (s *Space) callLine(tx *durable.Tx, room int64) {
	line, _ := lineDoc.Get(tx)
	for room > 0 && line.Called < line.Given && tx.Err() == nil {
		line.Called++
		ticket := ticketDocs.At(ticketKey(line.Called))
		name, held := ticket.Get(tx)
		if !held {
			continue
		}
		ticket.Delete(tx)
		rec := conversationDoc(name).Edit(tx)
		if rec.Ticket = 0; rec.Run == "" && len(rec.Queue) > 0 {
			s.startNext(tx, rec)
			s.takeSlot(tx, rec)
			room--
		}
	}
	if line.Called < line.Given {
		lineDoc.Set(tx, line)
	} else {
		lineDoc.Delete(tx)
	}
}
