package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/sse"
)

const (
	// silence is how long a stream may carry nothing, not even a keep-alive, before it is replaced.
	silence = time.Minute
	// keptOutput is how much of a running call's output an update holds.
	keptOutput = 64 << 10
)

// Event is an update, or the error that ended a watch.
type Event struct {
	core.Update
	Err error
}

// Watch delivers what [core.Conversation.Watch] yields, and reconnects where it left off, until ctx
// ends or an event has an error.
func (c *Client) Watch(ctx context.Context, conversation string, opts core.WatchOptions) <-chan Event {
	events := make(chan Event)
	w := &watch{client: c, cursor: opts.After, path: fmt.Sprintf("%s?last=%d", Path("conversations", conversation, "events"), opts.Last)}
	deliver := func(e Event) {
		select {
		case events <- e:
		case <-ctx.Done():
		}
	}
	go func() {
		for r := (retrier{client: c}); ; {
			err := w.read(ctx, func(u core.Update) {
				r.since = time.Time{}
				deliver(Event{Update: u})
			})
			if !r.again(ctx, err) {
				deliver(Event{Err: err})
				return
			}
		}
	}()
	return events
}

type watch struct {
	client          *Client
	path, cursor    string
	attempt         string
	text, reasoning strings.Builder
	calls           []core.LiveCall
}

type liveDelta struct {
	Reset bool
	core.Live
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(b []byte) (int, error) { return f(b) }

// read follows one connection to its end.
func (w *watch) read(ctx context.Context, deliver func(core.Update)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	header := fetch.Header{"accept": sse.ContentType}
	if w.cursor != "" {
		header["last-event-id"] = w.cursor
	}
	body, err := w.client.Stream(ctx, "GET", w.path, header, nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }() // the read error is the news
	stream := sse.NewReader(readerFunc(func(b []byte) (int, error) {
		defer time.AfterFunc(silence, cancel).Stop()
		return body.Read(b)
	}), maxReply)
	for {
		raw, err := stream.Next()
		if errors.Is(err, sse.ErrTooLarge) {
			return permanent{err}
		} else if err != nil {
			return fmt.Errorf("the connection to the space was lost: %w", err)
		}
		var e struct {
			core.Update
			Live  *liveDelta `json:"live"`
			Error *Error
		}
		if err := json.Unmarshal(raw.Data, &e); err != nil {
			return permanent{err}
		} else if e.Error != nil {
			return e.Error
		}
		if e.Cursor != "" {
			w.cursor = e.Cursor
		}
		e.Cursor, e.Update.Live = w.cursor, w.apply(e.Live)
		deliver(e.Update)
	}
}

func (w *watch) apply(d *liveDelta) core.Live {
	if d == nil {
		d = &liveDelta{}
	}
	if d.Reset {
		w.text.Reset()
		w.reasoning.Reset()
		w.attempt, w.calls = d.Attempt, nil
	}
	w.text.WriteString(d.Text)
	w.reasoning.WriteString(d.Reasoning)
	for _, more := range d.Calls {
		i := slices.IndexFunc(w.calls, func(c core.LiveCall) bool { return c.Key == more.Key })
		if i < 0 {
			w.calls = append(w.calls, more)
			continue
		}
		if known := w.calls[i]; known.Offset+int64(len(known.Output)) == more.Offset {
			cut := max(len(known.Output)-keptOutput, 0)
			more.Output, more.Offset = known.Output[cut:]+more.Output, known.Offset+int64(cut)
		}
		w.calls[i] = more
	}
	return core.Live{Attempt: w.attempt, Text: w.text.String(), Reasoning: w.reasoning.String(), Calls: slices.Clone(w.calls)}
}
