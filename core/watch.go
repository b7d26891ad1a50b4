package core

import (
	"context"
	"iter"
	"strconv"
	"strings"

	"github.com/perdure/perdure/durable"
)

// WatchOptions say where a watch starts.
type WatchOptions struct {
	// After is the cursor of the last update that was seen.
	After string
	// Last, if positive, limits a start without a usable cursor to that many of the latest entries.
	Last int
}

// Update is what has changed in a conversation.
type Update struct {
	// Cursor resumes the watch after these entries.
	Cursor string `json:"cursor"`
	// Reset says to drop what was shown before: this is a start without a cursor that can be served.
	Reset   bool    `json:"reset,omitempty"`
	Entries []Entry `json:"entries,omitempty"`
	// More says that further entries follow at once. Info and Live wait for the last of them.
	More bool `json:"more,omitempty"`
	// Info is the conversation's state, or nil if only Live has changed. Its ID is empty while the
	// conversation does not exist.
	Info *ConversationInfo `json:"info,omitempty"`
	// Live replaces the previous update's.
	Live Live `json:"live,omitzero"`
}

// Cursor is the cursor that resumes a watch after the entry at a position.
func (info *ConversationInfo) Cursor(position int64) string {
	return info.ID + "." + strconv.FormatInt(position, 10)
}

// Watch yields the current state and then each change. A slow reader gets merged updates, and
// never holds the agent up. Leaving the loop or cancelling ctx ends the watch, not the work.
func (c *Conversation) Watch(ctx context.Context, opts WatchOptions) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		w := &watch{conv: c, last: int64(opts.Last), stored: internals.NewWatcher(), live: make(chan struct{}, 1)}
		id, position, _ := strings.Cut(opts.After, ".")
		var malformed error
		w.id = id
		w.position, malformed = strconv.ParseInt(position, 10, 64)
		w.unplaced = malformed != nil
		if err := w.run(ctx, func(u Update) bool { return yield(u, nil) }); err != nil {
			yield(Update{}, err)
		}
	}
}

// WatchQueued lasts while the submission is queued. It yields the questions that hold up the run
// ahead of it, if any, now and whenever they may have changed. The rest of that run's work does not
// wake it, so each message of a long queue can have such a watch.
func (sub *Submission) WatchQueued(ctx context.Context) iter.Seq2[[]Question, error] {
	return func(yield func([]Question, error) bool) {
		w := &queueWatch{sub: sub}
		for questions, err := range durable.Follow(ctx, sub.space.engine, w.read) {
			if err == nil && !w.queued || !yield(questions, err) {
				return
			}
		}
	}
}

type queueWatch struct {
	sub    *Submission
	conv   conversationRecord // as it was last read
	queued bool
}

// read leaves the conversation's record alone while it can, since each run changes that.
func (w *queueWatch) read(tx *durable.Tx) []Question {
	rec, ok := submissionDocs.At(w.sub.ID).Get(tx)
	if !ok {
		posted, err := w.sub.space.postedSubmission(tx, w.sub.ID)
		if err != nil {
			tx.Fail(err)
			return nil
		}
		rec.Conversation, rec.Status = posted.Conversation, posted.Status
	}
	w.queued = rec.Status == Queued
	if w.queued && (w.conv.ID == "" || len(questionsOf(tx, &w.conv)) > 0) {
		w.conv, _ = conversationDoc(rec.Conversation).Get(tx)
		if questions := questionsOf(tx, &w.conv); w.sub.space.describe(tx, &w.conv).Status == Waiting {
			return questions
		}
	}
	return nil
}

// storedWatcher learns when what its last view read may have changed.
type storedWatcher interface {
	View(ctx context.Context, v durable.Viewer, fn func(tx *durable.Tx) error) error
	Wait(ctx context.Context, other <-chan struct{}) (changed bool, err error)
	Stop()
}

type watch struct {
	conv   *Conversation
	last   int64
	stored storedWatcher
	live   chan struct{}

	id        string // of the conversation that position is in
	position  int64
	unplaced  bool
	following string
	running   bool
}

func (w *watch) run(ctx context.Context, yield func(Update) bool) error {
	lives := &w.conv.space.lives
	leave, err := lives.admit()
	if err != nil {
		return err
	}
	defer leave()
	defer w.stored.Stop()
	defer func() { lives.move(w.live, w.following, "") }()
	for changed := true; ; {
		var u Update
		if changed {
			if u, err = w.read(ctx); err != nil {
				return err
			}
		}
		u.Cursor = (&ConversationInfo{ID: w.id}).Cursor(w.position)
		// Output is shown only once the entry before it has been.
		if live := lives.get(w.id); !u.More && w.running && live.after <= w.position && (live.after != 0 || !changed) {
			u.Live = live
		}
		if !yield(u) {
			return nil
		}
		if u.More {
			continue
		}
		if changed, err = w.stored.Wait(ctx, w.live); err != nil {
			return err
		}
	}
}

func (w *watch) read(ctx context.Context) (u Update, err error) {
	s := w.conv.space
	var rec *conversationRecord
	var info ConversationInfo
	err = w.stored.View(ctx, s.engine, func(tx *durable.Tx) error {
		rec, info, u = &conversationRecord{}, ConversationInfo{Name: w.conv.name, Status: Idle}, Update{}
		if found, err := w.conv.read(tx); err == nil {
			rec, info = found, s.describeFully(tx, found)
		}
		// Where another host may be running it, the saved text is all there is to show.
		if s.cfg.Engine.Shared && rec.Run != "" {
			if u.Live.Text, _ = partialDoc.Get(tx.In(rec.ID)); u.Live.Text != "" {
				u.Live.Attempt = "saved-" + strconv.FormatInt(info.LastEntry, 10)
			}
		}
		return nil
	})
	if err != nil {
		return u, err
	}
	if w.following != rec.ID {
		s.lives.move(w.live, w.following, rec.ID)
		w.following = rec.ID
	}
	born := w.id == "" && w.position == 0 && !w.unplaced
	if u.Reset = !born && (w.unplaced || w.id != rec.ID) || w.position < rec.Pruned || w.position > info.LastEntry; u.Reset {
		if w.position = rec.Pruned; w.last > 0 {
			w.position = max(w.position, info.LastEntry-w.last)
		}
	}
	w.id, w.unplaced, w.running = rec.ID, false, rec.Run != ""
	if w.position < info.LastEntry {
		if u.Entries, err = s.page(ctx, rec, w.position+1, info.LastEntry, MaxPage, false); err != nil {
			return u, err
		}
	}
	// No entries where some were due means that they were erased just now; the next look says so.
	if n := len(u.Entries); n > 0 {
		w.position = u.Entries[n-1].Position
		u.More = w.position < info.LastEntry
	}
	if u.More {
		u.Live = Live{}
	} else {
		u.Info = &info
	}
	return u, nil
}
