package sse

import (
	"bytes"
	"strconv"
)

// ContentType is the media type of a stream of events.
const ContentType = "text/event-stream"

// Append appends e in its wire form. Nothing in e can start another field or event: line endings
// in the data become line feeds, and those in the name and id are left out.
func Append(dst []byte, e Event) []byte {
	if e.Name != "" {
		dst = appendLine(dst, "event: ", e.Name)
	}
	if e.ID != "" {
		dst = appendLine(dst, "id: ", e.ID)
	}
	if e.Retry > 0 {
		dst = appendLine(dst, "retry: ", strconv.FormatInt(e.Retry.Milliseconds(), 10))
	}
	data := e.Data
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	for line := range bytes.SplitSeq(data, []byte("\n")) {
		dst = append(append(append(dst, "data: "...), line...), '\n')
	}
	return append(dst, '\n')
}

// AppendComment appends a line that readers ignore, which keeps a quiet connection open.
func AppendComment(dst []byte, text string) []byte {
	return append(appendLine(dst, ": ", text), '\n')
}

func appendLine(dst []byte, field, value string) []byte {
	dst = append(dst, field...)
	for i := range len(value) {
		if c := value[i]; c != '\r' && c != '\n' && c != 0 {
			dst = append(dst, c)
		}
	}
	return append(dst, '\n')
}
