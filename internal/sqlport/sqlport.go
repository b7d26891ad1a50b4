// Package sqlport carries storage/d1's queries across the ABI: an executor for the guest, and the
// port that answers it for a host written in Go.
package sqlport

import (
	"context"
	"fmt"

	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage/d1"
)

const (
	integerArg = 0
	textArg    = 1
)

// Executor is a [d1.FileExecutor] on the host's database. Only a file host has a lock.
type Executor struct{ Host host.Caller }

// Exec implements [d1.Executor].
func (e Executor) Exec(ctx context.Context, q *d1.Query) ([][]byte, error) {
	payload, err := encodeQuery(q)
	if err != nil {
		return nil, err
	}
	reply, err := e.Host.Call(ctx, abi.PortSQL, payload)
	if err != nil {
		return nil, err
	}
	var cells [][]byte
	r := abi.Reader{Rest: reply}
	for len(r.Rest) > 0 {
		cells = append(cells, r.Bytes())
	}
	return cells, r.Err()
}

// Lock implements [d1.FileExecutor]. It is not cancelled, so that its outcome is always known.
func (e Executor) Lock(ctx context.Context) error {
	_, err := e.Host.Call(context.WithoutCancel(ctx), abi.PortLock, nil)
	return err
}

// Unlock implements [d1.FileExecutor].
func (e Executor) Unlock(ctx context.Context) error {
	_, err := e.Host.Call(ctx, abi.PortUnlock, nil)
	return err
}

// Ports returns the ports of a file host, which run on exec.
func Ports(exec d1.FileExecutor) map[string]host.Port {
	return map[string]host.Port{
		abi.PortLock:   func(ctx context.Context, _ []byte) ([]byte, error) { return nil, exec.Lock(ctx) },
		abi.PortUnlock: func(ctx context.Context, _ []byte) ([]byte, error) { return nil, exec.Unlock(ctx) },
		abi.PortSQL: func(ctx context.Context, payload []byte) ([]byte, error) {
			q, err := decodeQuery(payload)
			if err != nil {
				return nil, err
			}
			cells, err := exec.Exec(ctx, q)
			var reply []byte
			for _, cell := range cells {
				reply = abi.AppendText(reply, cell)
			}
			return reply, err
		},
	}
}

func encodeQuery(q *d1.Query) ([]byte, error) {
	size := 9
	for _, s := range q.Statements {
		size += 8 + len(s.SQL) + 9*len(s.Args)
		for _, arg := range s.Args {
			switch arg := arg.(type) {
			case string:
				size += len(arg)
			case []byte:
				size += len(arg)
			}
		}
	}
	b := make([]byte, 1, size)
	if q.Write {
		b[0] = 1
	}
	b = abi.AppendU32(abi.AppendU32(b, uint32(max(q.MaxBytes, 0))), uint32(len(q.Statements)))
	for _, s := range q.Statements {
		b = abi.AppendU32(abi.AppendText(b, s.SQL), uint32(len(s.Args)))
		for _, arg := range s.Args {
			switch arg := arg.(type) {
			case int64:
				b = abi.AppendI64(append(b, integerArg), arg)
			case string:
				b = abi.AppendText(append(b, textArg), arg)
			case []byte:
				b = abi.AppendText(append(b, textArg), arg)
			default:
				return nil, fmt.Errorf("a parameter of type %T cannot be bound", arg)
			}
		}
	}
	return b, nil
}

func decodeQuery(payload []byte) (*d1.Query, error) {
	r := abi.Reader{Rest: payload}
	q := &d1.Query{Write: r.U8() != 0, MaxBytes: int(r.U32())}
	q.Statements = make([]d1.Statement, r.Count(8))
	for i := range q.Statements {
		s := &q.Statements[i]
		s.SQL = r.Text()
		for range r.Count(5) {
			switch r.U8() {
			case integerArg:
				s.Args = append(s.Args, r.I64())
			case textArg:
				s.Args = append(s.Args, r.Bytes())
			default:
				return nil, abi.ErrMalformed
			}
		}
	}
	return q, r.Err()
}
