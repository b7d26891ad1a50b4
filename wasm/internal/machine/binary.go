package machine

import (
	"fmt"

	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/wasmfile"
)

const (
	pageSize = 64 << 10
	maxPages = 1 << 16
)

type module struct {
	sections []wasmfile.Section
	exports  []string
	// imports holds "module.name" for each import, in the order of their function indexes.
	imports []string
	globals uint64
}

func parse(wasm []byte) (*module, error) {
	sections, err := wasmfile.Split(wasm)
	if err != nil {
		return nil, err
	}
	m := &module{sections: sections}
	for _, s := range sections {
		c := wasmfile.Cursor{Rest: s.Content}
		switch s.ID {
		case wasmfile.ImportSection:
			if err := m.readImports(&c); err != nil {
				return nil, err
			}
		case wasmfile.GlobalSection:
			m.globals = c.Number()
		case wasmfile.ExportSection:
			for range c.Count() {
				m.exports = append(m.exports, string(c.Sized()))
				c.Byte()
				c.Number()
			}
		}
		if c.Failed {
			return nil, wasmfile.ErrMalformed
		}
	}
	return m, nil
}

func (m *module) readImports(c *wasmfile.Cursor) error {
	for range c.Count() {
		from, name, kind := string(c.Sized()), string(c.Sized()), c.Byte()
		if c.Number(); c.Failed {
			return wasmfile.ErrMalformed
		}
		if isFunction := kind == 0; !isFunction || from != wasiModule && from != abi.ImportModule {
			return fmt.Errorf("the module imports %.60q from %.60q, which this host does not give; build it with GOOS=wasip1", name, from)
		}
		m.imports = append(m.imports, from+"."+name)
	}
	return nil
}
