// Package zones loads IANA time zones on every host. A Wasm module has no zone files, and
// time/tzdata would add 377 kB to it, nearly all of it history. This table has only the rules from
// 2026 on, which is all that a schedule needs.
package zones

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
	"time"
)

// Each line is names with a space on both sides, then, after a tab each: the POSIX rule, the offset
// at the start, and a time and an offset for each change before the rule takes over.
//
//go:generate go run ./generate
//go:embed zones.txt
var table string

// ErrUnknown means that no zone has that name.
var ErrUnknown = errors.New("unknown time zone")

// Load returns a zone from the machine's own files, which are kept up to date, or else from the
// table. It refuses "Local", which would change when a space moves.
func Load(name string) (*time.Location, error) {
	if zone, err := time.LoadLocation(name); err == nil && name != "Local" {
		return zone, nil
	}
	return fromTable(name)
}

func fromTable(name string) (*time.Location, error) {
	_, rest, ok := strings.Cut(table, " "+name+" ")
	if !ok || strings.ContainsAny(name, " \t\n") {
		return nil, ErrUnknown
	}
	line, _, _ := strings.Cut(rest, "\n")
	fields := strings.Split(strings.TrimSuffix(line, "\r"), "\t")
	var times, indexes, types []byte
	for i, field := range fields[2:] {
		n, _ := strconv.ParseInt(field, 10, 64) // the table is our own
		if i%2 == 0 {
			types = append(binary.BigEndian.AppendUint32(types, uint32(n)), 0, 0)
		} else {
			times, indexes = binary.BigEndian.AppendUint64(times, uint64(n)), append(indexes, byte(len(indexes)+1))
		}
	}
	// A TZif file (RFC 8536): an empty block of version 1, a block of version 2, and the rule.
	header := "TZif2" + strings.Repeat("\x00", 15+3*4)
	file := []byte(header + strings.Repeat("\x00", 3*4) + header)
	for _, count := range []int{len(indexes), len(indexes) + 1, 1} {
		file = binary.BigEndian.AppendUint32(file, uint32(count))
	}
	file = append(append(append(file, times...), indexes...), types...)
	return time.LoadLocationFromTZData(name, append(file, "\x00\n"+fields[1]+"\n"...))
}
