// Package excerpt shortens text between characters. It also keeps the start and the end of a command's
// output in bounded memory, and words the result that the model sees.
package excerpt

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// The most bytes that an excerpt keeps from each end of the output.
const (
	Head = 8 << 10
	Tail = 24 << 10
)

// Buffer is a writer that never fails and forgets the middle of what it is given.
type Buffer struct {
	head, tail []byte
	total      int64
}

// Write adds output.
func (b *Buffer) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	n := min(len(p), Head-len(b.head))
	b.head = append(b.head, p[:n]...)
	b.tail = append(b.tail, p[max(n, len(p)-Tail):]...)
	if len(b.tail) > 2*Tail {
		b.tail = b.tail[:copy(b.tail, b.tail[len(b.tail)-Tail:])]
	}
	return len(p), nil
}

// Total is the number of bytes written.
func (b *Buffer) Total() int64 { return b.total }

// Truncated reports whether [Buffer.String] leaves something out.
func (b *Buffer) Truncated() bool { return b.total > Head+Tail }

// String returns the output as [Text], with a line in the place of what is left out.
func (b *Buffer) String() string {
	if !b.Truncated() {
		return Text(append(b.head[:len(b.head):len(b.head)], b.tail...))
	}
	head, tail := Whole(b.head), b.tail[len(b.tail)-Tail:]
	for i := 1; i < utf8.UTFMax && !utf8.RuneStart(tail[0]); i++ {
		tail = tail[1:]
	}
	missing := b.total - int64(len(head)+len(tail))
	return Text(head) + "\n[" + strconv.FormatInt(missing, 10) + " bytes of output left out]\n" + Text(tail)
}

// Whole drops a character whose last bytes have not arrived yet.
func Whole(p []byte) []byte {
	for i := len(p) - 1; i >= 0 && i > len(p)-utf8.UTFMax; i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return p[:i]
		}
	}
	return p
}

// Text makes bytes valid UTF-8 with no NUL in it.
func Text(p []byte) string {
	return strings.ToValidUTF8(strings.ReplaceAll(string(p), "\x00", "\xff"), "\ufffd")
}

// WithEnding adds a line to output that says how its command ended, unless that was with exit code
// zero. A command with no exit code was ended for the given reason.
func WithEnding(output string, exitCode *int, reason string) string {
	switch {
	case exitCode != nil && *exitCode == 0 && output == "":
		return "[no output]"
	case exitCode != nil && *exitCode == 0:
		return output
	case exitCode != nil:
		reason = "exit code " + strconv.Itoa(*exitCode)
	}
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return output + "[" + reason + "]"
}
