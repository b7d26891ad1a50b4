// Package wasmfile reads and writes the parts of the WebAssembly binary format that Go emits.
package wasmfile

import (
	"bytes"
	"encoding/binary"
	"errors"
)

const magic = "\x00asm\x01\x00\x00\x00"

// The ids of sections.
const (
	CustomSection = 0
	ImportSection = 2
	MemorySection = 5
	GlobalSection = 6
	ExportSection = 7
	CodeSection   = 10
	DataSection   = 11
)

// ErrMalformed means that the bytes are not a module.
var ErrMalformed = errors.New("the file is not a whole WebAssembly module")

// Cursor reads the binary format. Past the end it gives zeros and sets Failed.
type Cursor struct {
	Rest   []byte
	Failed bool
}

// More reports whether any bytes are left.
func (c *Cursor) More() bool { return len(c.Rest) > 0 }

// Take reads n bytes.
func (c *Cursor) Take(n uint64) []byte {
	if n > uint64(len(c.Rest)) {
		c.Rest, c.Failed = nil, true
		return nil
	}
	taken := c.Rest[:n]
	c.Rest = c.Rest[n:]
	return taken
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if b := c.Take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

func (c *Cursor) leb128() (n uint64, bits int) {
	for {
		b := c.Byte()
		if n, bits = n|uint64(b&0x7f)<<bits, bits+7; b < 0x80 {
			return n, min(bits, 64)
		}
	}
}

// Number reads an unsigned LEB128.
func (c *Cursor) Number() uint64 {
	n, _ := c.leb128()
	return n
}

// Signed reads a signed LEB128.
func (c *Cursor) Signed() int64 {
	n, bits := c.leb128()
	return int64(n) << (64 - bits) >> (64 - bits)
}

// Count reads the length of a list, which cannot exceed the bytes that are left.
func (c *Cursor) Count() uint64 { return min(c.Number(), uint64(len(c.Rest))+1) }

// Sized reads bytes that follow their length.
func (c *Cursor) Sized() []byte { return c.Take(c.Number()) }

// AppendSized appends content after its length.
func AppendSized(b, content []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(content))), content...)
}

// AppendSigned appends a signed LEB128.
func AppendSigned(b []byte, n int64) []byte {
	for ; n < -64 || n > 63; n >>= 7 {
		b = append(b, byte(n)|0x80)
	}
	return append(b, byte(n)&0x7f)
}

// Section is one section of a module.
type Section struct {
	ID      byte
	Content []byte
}

// Split returns a module's sections, which point into it.
func Split(wasm []byte) (sections []Section, err error) {
	rest, ok := bytes.CutPrefix(wasm, []byte(magic))
	file := Cursor{Rest: rest}
	for ok && file.More() {
		sections = append(sections, Section{file.Byte(), file.Sized()})
	}
	if !ok || file.Failed {
		return nil, ErrMalformed
	}
	return sections, nil
}

// Join makes a module of sections.
func Join(sections []Section) []byte {
	size := len(magic)
	for _, s := range sections {
		size += 1 + binary.MaxVarintLen32 + len(s.Content)
	}
	wasm := append(make([]byte, 0, size), magic...)
	for _, s := range sections {
		wasm = AppendSized(append(wasm, s.ID), s.Content)
	}
	return wasm
}

// MapFunctions rewrites a code section. For each function, rewrite appends new instructions to dst.
func MapFunctions(section []byte, rewrite func(dst, code []byte) ([]byte, error)) ([]byte, error) {
	c := Cursor{Rest: section}
	functions := c.Count()
	out := binary.AppendUvarint(make([]byte, 0, len(section)+len(section)/8), functions)
	var rewritten []byte
	for range functions {
		whole := c.Sized()
		body := Cursor{Rest: whole}
		for range body.Count() { // the locals
			body.Number()
			body.Byte()
		}
		if c.Failed || body.Failed {
			return nil, ErrMalformed
		}
		var err error
		if rewritten, err = rewrite(append(rewritten[:0], whole[:len(whole)-len(body.Rest)]...), body.Rest); err != nil {
			return nil, err
		}
		out = AppendSized(out, rewritten)
	}
	return out, nil
}
