package sse_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/sse"
)

type event struct {
	name, id, data string
	retry          time.Duration
}

func readAll(src io.Reader, limit int) (events []event, last sse.Event, err error) {
	r := sse.NewReader(src, limit)
	defer r.Release()
	for {
		if last, err = r.Next(); err != nil {
			return events, last, err
		}
		events = append(events, event{last.Name, last.ID, string(last.Data), last.Retry})
	}
}

func TestFields(t *testing.T) {
	const stream = "\uFEFFdata:a\ndata:  b\ndata\n\n: comment\nevent: lost\nid: 1\nretry: 20\n\nunknown: x\ndata: é\n\n" +
		"event: named\nid: bad\x00\nretry: soon\ndata:\n\nid\nerror: failed\n\n"
	const ms20 = 20 * time.Millisecond
	want := []event{{data: "a\n b\n"}, {"", "1", "é", ms20}, {"named", "1", "", ms20}, {"error", "", "failed", ms20}}
	for _, ending := range []string{"\n", "\r", "\r\n"} {
		text := strings.ReplaceAll(stream, "\n", ending)
		for _, src := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			events, _, err := readAll(src, 100)
			assert.Equal(t, io.EOF, err)
			assert.Equal(t, want, events)
		}
	}
}

func TestAnUnfinishedEventDoesNotMoveTheID(t *testing.T) {
	events, last, err := readAll(strings.NewReader("id: 1\ndata: a\n\nid: 2\ndata: cut"), 100)
	assert.Len(t, events, 1)
	assert.Equal(t, io.ErrUnexpectedEOF, err)
	assert.Equal(t, sse.Event{ID: "1", Data: []byte("cut")}, last)
}

type endless string

func (e endless) Read(p []byte) (int, error) { return copy(p, e), nil }

func TestLimit(t *testing.T) {
	const limit = 100_000
	events, _, err := readAll(strings.NewReader("data: "+strings.Repeat("x", limit)+"\n\n"), limit)
	require.Equal(t, io.EOF, err)
	assert.Len(t, events[0].data, limit)
	for _, src := range []io.Reader{endless("x"), endless("data\n"), strings.NewReader("data: " + strings.Repeat("x", limit+1) + "\n\n")} {
		_, _, err = readAll(src, limit)
		assert.Equal(t, sse.ErrTooLarge, err)
	}
}

func FuzzRoundTrip(f *testing.F) {
	f.Add("name", "7", " a\r\nb\rc\n")
	f.Add("x\n\ndata: injected", "1\nevent: y", "")
	f.Fuzz(func(t *testing.T, name, id, data string) {
		wire := sse.Append(sse.AppendComment(nil, data), sse.Event{Name: name, ID: id, Data: []byte(data), Retry: time.Second})
		events, _, err := readAll(strings.NewReader(string(wire)), len(wire))
		require.Equal(t, io.EOF, err)
		oneLine := strings.NewReplacer("\r", "", "\n", "", "\x00", "").Replace
		require.Equal(t, []event{{oneLine(name), oneLine(id), strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(data), time.Second}}, events)
	})
}

func FuzzSplitting(f *testing.F) {
	f.Add("data: a\r\n\r\nid: 1\rdata: b\n\r: c\ndata: " + strings.Repeat("d", 90))
	f.Fuzz(func(t *testing.T, stream string) {
		whole, _, errWhole := readAll(strings.NewReader(stream), 64)
		split, _, errSplit := readAll(iotest.OneByteReader(strings.NewReader(stream)), 64)
		require.Equal(t, whole, split)
		require.Equal(t, errWhole, errSplit)
	})
}
