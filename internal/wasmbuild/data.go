package wasmbuild

import (
	"bytes"
	"encoding/binary"

	"github.com/perdure/perdure/internal/wasmfile"
)

// packData rewrites a data section, which says what memory holds at the start.
func packData(section []byte) ([]byte, error) {
	const mostMemory = 1 << 30
	var memory []byte
	c := wasmfile.Cursor{Rest: section}
	for range c.Count() {
		active, constant, address, end := c.Byte(), c.Byte(), c.Signed(), c.Byte()
		content := c.Sized()
		if c.Failed || active != 0 || constant != wasmfile.I32Const || end != wasmfile.End || address < 0 || address > mostMemory {
			return nil, wasmfile.ErrMalformed
		}
		memory = append(memory, make([]byte, max(int(address)+len(content)-len(memory), 0))...)
		copy(memory[address:], content)
	}
	if names, functions := findFunctionTable(memory); names != nil {
		shortenNames(names)
		thinLookupTable(memory, functions)
	}
	return segments(memory), nil
}

// findFunctionTable finds the runtime's table of functions by its header (runtime.pcHeader), and
// returns their names and number. With a Go whose layout differs it finds nothing.
func findFunctionTable(memory []byte) (names []byte, functions int) {
	const magic, headerSize = "\xf1\xff\xff\xff\x00\x00\x01\x08", 72
	at := bytes.Index(memory, []byte(magic))
	if at < 0 || at != bytes.LastIndex(memory, []byte(magic)) || at+headerSize > len(memory) {
		return nil, 0
	}
	table := memory[at:]
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(table[8*i:]) }
	count, start, end := word(1), word(4), word(5)
	if start != headerSize || end < start || end > uint64(len(table)) || count > end {
		return nil, 0
	}
	return table[start:end], int(count)
}

// shortenNames turns the type arguments in the names of generic functions into "...", which is
// all that the runtime ever shows of them. Each name stays where it is.
func shortenNames(names []byte) {
	for name := range bytes.SplitSeq(names, []byte{0}) {
		if open, shut := bytes.IndexByte(name, '['), bytes.LastIndexByte(name, ']'); open >= 0 && shut-open > len("[...") {
			kept := open + copy(name[open:], "[...")
			clear(name[kept+copy(name[kept:], name[shut:]):])
		}
	}
}

// thinLookupTable clears most of runtime.findfunctab, which has a bucket for every 4,096 code
// addresses. In Wasm each function takes 65,536 addresses and the runtime looks only in the first of
// its 16 buckets, yet the others fill a megabyte of the file. A bucket only says where a search
// starts, so a cleared one is still right.
func thinLookupTable(memory []byte, functions int) {
	const bucketSize, bucketsEach, known = 20, 16, 64
	if functions <= known {
		return
	}
	table := make([]byte, (functions-1)*bucketsEach*bucketSize)
	for bucket := 0; bucket*bucketSize < len(table); bucket++ {
		binary.LittleEndian.PutUint32(table[bucket*bucketSize:], uint32(bucket/bucketsEach))
	}
	// It is looked for from the second function on, since the first one's buckets are all zeros.
	table = table[bucketsEach*bucketSize:]
	at := bytes.Index(memory, table[:known*bucketSize])
	if at < 0 || !bytes.HasPrefix(memory[at:], table) {
		return
	}
	for function := at; function < at+len(table); function += bucketsEach * bucketSize {
		clear(memory[function+bucketSize : function+bucketsEach*bucketSize])
	}
}

// segments leaves out the long runs of zeros. Short ones cost less than a new segment does, in
// bytes and in the time that each instance takes to start.
func segments(memory []byte) []byte {
	const shortestGap, mostSegments = 24, 100_000 // engines refuse more
	gap := make([]byte, shortestGap)
	var out []byte
	count := uint64(0)
	for rest := bytes.TrimLeft(memory, "\x00"); len(rest) > 0; rest = bytes.TrimLeft(rest, "\x00") {
		content := rest
		if count++; count < mostSegments {
			content, _, _ = bytes.Cut(rest, gap)
		}
		out = wasmfile.AppendSigned(append(out, 0, wasmfile.I32Const), int64(len(memory)-len(rest)))
		out = wasmfile.AppendSized(append(out, wasmfile.End), content)
		rest = rest[len(content):]
	}
	return append(binary.AppendUvarint(nil, count), out...)
}
