package core

import (
	"context"
	"time"

	"github.com/perdure/perdure/durable"
)

// wait is what a parked call waits for: the first of a signal and a deadline.
type wait struct {
	Signal string `json:"signal,omitempty"`
	Until  int64  `json:"until,omitempty"`
	Note   string `json:"note"`
}

func (t *turn) waits() (waits []*wait) {
	for _, call := range t.phase.Calls {
		if call.Wait != nil {
			waits = append(waits, call.Wait)
		}
	}
	return waits
}

// unpark ends the waits that are over. That is stored by the commit that takes the signal, or
// found again after a crash.
func (t *turn) unpark(ctx context.Context) error {
	t.mu.Lock()
	parked := len(t.waits()) > 0
	t.mu.Unlock()
	if !parked {
		return nil
	}
	return t.Update(ctx, func(tx *durable.Tx) error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.space.takeSlot(tx, t.rec)
		_, nudged := nudgeSignal.Take(tx)
		for i := range t.phase.Calls {
			w := t.phase.Calls[i].Wait
			switch {
			case w == nil:
			case w.Until != 0 && w.Until <= tx.Now().UnixMilli(),
				w.Signal == nudgeSignal.Name() && nudged,
				w.Signal != "" && internals.RawSignal(w.Signal).Arrived(tx):
				t.phase.Calls[i].Wait = nil
			}
		}
		return nil
	})
}

func earliest(waits []*wait) time.Time {
	var until int64
	for _, w := range waits {
		if w.Until != 0 && (until == 0 || w.Until < until) {
			until = w.Until
		}
	}
	return fromMillis(until)
}

func (t *turn) park(tx *durable.Tx) durable.Next {
	waits := t.waits()
	var signals []durable.AnySignal
	note := waits[0].Note
	for _, w := range waits {
		if w.Signal != "" {
			signals = append(signals, internals.RawSignal(w.Signal))
		}
		if w.Note == noteCommand {
			t.phase.Parked = tx.Now().UnixMilli()
		}
		if w.Note == notePerson || note == noteCommand {
			note = w.Note
		}
	}
	if note == notePerson || note == noteSignal {
		t.space.leaveSlot(tx, t.rec)
		t.space.fillSlots(tx)
	}
	until := earliest(waits)
	if until.IsZero() || until.Sub(tx.Now()) > keepWhileWaiting {
		tx.OnCommit(func() { t.space.deactivate(t.rec.ID) })
	}
	tx.OnCommit(func() { t.space.lives.clear(t.rec.ID) })
	return t.AwaitAny(signals, until, t.phase).Note(note)
}
