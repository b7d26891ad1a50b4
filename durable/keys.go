package durable

import (
	"strconv"
	"strings"
)

// The layout of a store. A task's record moves between the three task prefixes, so that opening
// reads only the running ones and a step rewrites one row.
const (
	readyPrefix    = "task/r/"                              // + id
	waitingPrefix  = "task/w/"                              // + id
	endedPrefix    = "task/e/"                              // + id
	timerPrefix    = "timer/"                               // + deadline + "/" + id
	documentPrefix = "doc/"                                 // + scope + "/" + name + "/" + key
	tallyPrefix    = documentPrefix + "/" + tallyName + "/" // + id
	logPrefix      = "log/"                                 // + scope + "/" + position
	// moveKey sorts just before the running tasks, and asidePrefix just before the inbox, so the
	// scans that an engine makes anyway find them.
	moveKey     = "task/move"
	asidePrefix = "inbox." // + the key of a message that came as a move began
)

// sortableWidth is enough hexadecimal digits for any position, and for times until the year 10,000.
const (
	sortableWidth = 12
	maxSortable   = 1<<(4*sortableWidth) - 1
)

func sortable(n int64) string {
	hex := strconv.FormatInt(min(max(n, 0), maxSortable), 16)
	return "000000000000"[len(hex):] + hex
}

func parseSortable(s string) int64 {
	n, _ := strconv.ParseInt(s[:min(len(s), sortableWidth)], 16, 64) // keys are our own
	return n
}

func plainByte(c byte, also string) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' ||
		strings.IndexByte(also, c) >= 0
}

// plain reports whether s has only letters, digits, '-', '_' and the bytes of also.
func plain(s, also string) bool {
	for i := range len(s) {
		if !plainByte(s[i], also) {
			return false
		}
	}
	return true
}

// escape makes any text part of a key. A prefix of the text stays a prefix.
func escape(s string) string {
	const kept, hex = "./:@", "0123456789ABCDEF"
	if plain(s, kept) {
		return s
	}
	var b strings.Builder
	for _, c := range []byte(s) {
		if plainByte(c, kept) {
			b.WriteByte(c)
		} else {
			b.Write([]byte{'%', hex[c>>4], hex[c&15]})
		}
	}
	return b.String()
}

func mustName(kind, name string) {
	if name == "" || len(name) > 128 || !plain(name, ".") {
		panic("durable: the " + kind + " name " + strconv.Quote(name) + " must be 1 to 128 letters, digits, '.', '-' and '_'")
	}
}
