package machine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/perdure/perdure/internal/host/abi"
)

const (
	magic    = "\x00asm\x01\x00\x00\x00"
	pageSize = 64 << 10
	maxPages = 1 << 16

	importSection = 2
	memorySection = 5
	globalSection = 6
	exportSection = 7
	codeSection   = 10
)

var errMalformed = errors.New("the file is not a whole WebAssembly module")

// cursor reads the binary format. Past the end it gives zeros and sets failed.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) more() bool { return len(c.rest) > 0 }

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.failed = nil, true
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) byte() byte {
	if b := c.take(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// number reads an unsigned LEB128, or skips a signed one.
func (c *cursor) number() (n uint64) {
	for shift := 0; ; shift += 7 {
		b := c.byte()
		if n |= uint64(b&0x7f) << shift; b < 0x80 {
			return n
		}
	}
}

// count reads the length of a list, which cannot exceed the bytes that are left.
func (c *cursor) count() uint64 { return min(c.number(), uint64(len(c.rest))+1) }

func (c *cursor) sized() []byte { return c.take(c.number()) }

func appendSized(b, content []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(content))), content...)
}

type section struct {
	id      byte
	content []byte
}

type module struct {
	sections []section
	size     int
	exports  []string
	// imports holds "module.name" for each import, in the order of their function indexes.
	imports []string
	globals uint64
}

func parse(wasm []byte) (*module, error) {
	rest, ok := bytes.CutPrefix(wasm, []byte(magic))
	if !ok {
		return nil, errMalformed
	}
	m, file := &module{size: len(wasm)}, cursor{rest: rest}
	for file.more() {
		s := section{file.byte(), file.sized()}
		c := cursor{rest: s.content}
		switch s.id {
		case importSection:
			if err := m.readImports(&c); err != nil {
				return nil, err
			}
		case globalSection:
			m.globals = c.number()
		case exportSection:
			for range c.count() {
				m.exports = append(m.exports, string(c.sized()))
				c.byte()
				c.number()
			}
		}
		if file.failed || c.failed {
			return nil, errMalformed
		}
		m.sections = append(m.sections, s)
	}
	return m, nil
}

func (m *module) readImports(c *cursor) error {
	for range c.count() {
		from, name, kind := string(c.sized()), string(c.sized()), c.byte()
		if c.number(); c.failed {
			return errMalformed
		}
		if isFunction := kind == 0; !isFunction || from != wasiModule && from != abi.ImportModule {
			return fmt.Errorf("the module imports %.60q from %.60q, which this host does not give; build it with GOOS=wasip1", name, from)
		}
		m.imports = append(m.imports, from+"."+name)
	}
	return nil
}
