package indexeddb

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
)

// Port runs one transaction on the host's database. The payload and the reply are in docs/abi.md.
type Port func(ctx context.Context, payload []byte) ([]byte, error)

const (
	modeRead byte = iota
	modeStrict
	modeRelaxed
	// modeAlone first closes every other connection to the database.
	modeAlone
)

const (
	opGet byte = iota
	opScan
	opExpect
	opClear
	opDelete
	opPut
	opFence
)

// errUnexpected means that a row did not hold what the transaction expected. Nothing was written.
var errUnexpected = errors.New("a row has changed")

// transaction is the payload of one call: a mode, and then operations.
type transaction []byte

func (t transaction) keyed(op byte, key string) transaction {
	return abi.AppendText(append(t, op), key)
}

func (t transaction) put(key string, value []byte) transaction {
	return abi.AppendText(t.keyed(opPut, key), value)
}

// expect aborts the transaction unless key holds value. An empty value stands for no row.
func (t transaction) expect(key string, value []byte) transaction {
	return abi.AppendText(t.keyed(opExpect, key), value)
}

// fence is expect for a row that changes only in modeAlone. A connection that is still open cannot
// have missed such a change, so the host reads the row once for each. A read costs as much as a write.
func (t transaction) fence(key string, value []byte) transaction {
	return abi.AppendText(t.keyed(opFence, key), value)
}

func (t transaction) clear(r storage.Range) transaction {
	return abi.AppendText(t.keyed(opClear, r.Start), r.End)
}

func (t transaction) scan(s storage.Scan) transaction {
	b := append(abi.AppendText(t.keyed(opScan, s.Start), s.End), 0)
	if s.Reverse {
		b[len(b)-1] = 1
	}
	return abi.AppendU32(abi.AppendU32(b, uint32(min(s.Limit, storage.PageBytes))), storage.PageBytes)
}

// readPage takes the answer to one scan.
func readPage(r *abi.Reader) (rows []storage.Row, more bool) {
	for range r.Count(8) {
		rows = append(rows, storage.Row{Key: r.Text(), Value: r.Bytes()})
	}
	return rows, r.U8() != 0
}

// classify turns the name of a DOMException, with which the host's message starts, into the
// contract's errors.
func classify(err error) error {
	if err == nil {
		return nil
	}
	switch name, _, _ := strings.Cut(err.Error(), ":"); name {
	case "ConstraintError":
		return errUnexpected
	case "QuotaExceededError":
		return fmt.Errorf("%w: this site has used up its quota in the browser; free some disk space", storage.ErrFull)
	case "NotReadableError", "NotFoundError":
		return fmt.Errorf("%w: %w", storage.ErrDamaged, err)
	}
	return err
}
