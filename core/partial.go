package core

import (
	"context"
	"sync"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/excerpt"
)

// The pause between saves doubles, so that the rows of a long answer do not grow with its tokens.
const (
	firstPartialSave   = 2 * time.Second
	slowestPartialSave = time.Minute
)

// partial saves the text of a reply in progress now and then, so that a crash leaves a trace of it.
type partial struct {
	mu      sync.Mutex
	timer   *time.Timer
	pause   time.Duration
	stopped bool

	saved bool // read and written only inside transactions
}

// keep makes sure that a save is coming.
func (p *partial) keep(ctx context.Context, r *run, live *live) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil || p.stopped {
		return
	}
	p.pause = min(max(2*p.pause, firstPartialSave), slowestPartialSave)
	p.timer = time.AfterFunc(p.pause, func() {
		p.mu.Lock()
		p.timer = nil
		p.mu.Unlock()
		// This is provisional text: if the save fails, the reply's own commit says so.
		_ = r.Update(ctx, func(tx *durable.Tx) error {
			if text := live.snapshot().Text; text != "" {
				partialDoc.Set(tx, text)
				p.saved = true
			}
			return nil
		})
	})
}

func (p *partial) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped = true; p.timer != nil {
		p.timer.Stop()
	}
}

func (p *partial) discard(tx *durable.Tx) {
	if p.saved {
		partialDoc.Delete(tx)
	}
}

// abandonPartial records the text of a reply that will never finish: the one given, or else the
// one that was saved. It never joins the context.
func (r *run) abandonPartial(tx *durable.Tx, text string) {
	if saved, ok := partialDoc.Get(tx); ok {
		partialDoc.Delete(tx)
		if text == "" {
			text = saved
		}
	}
	if text != "" {
		appendData(tx, KindAbandoned, excerpt.Cut(text, MaxMessageBytes/8))
	}
}
