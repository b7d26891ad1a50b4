package sqlport

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage/d1"
)

var sample = &d1.Query{Write: true, MaxBytes: 7, Statements: []d1.Statement{
	{SQL: "first", Args: []any{int64(-1 << 40), []byte("\ufeffé"), []byte{}}}, {SQL: "second"},
}}

type recorder struct {
	d1.FileExecutor
	got *d1.Query
}

func (r *recorder) Exec(_ context.Context, q *d1.Query) ([][]byte, error) {
	r.got = q
	return [][]byte{[]byte("a"), {}, []byte("c")}, nil
}

type direct map[string]host.Port

func (d direct) Call(ctx context.Context, port string, payload []byte) ([]byte, error) {
	return d[port](ctx, payload)
}

func TestAQueryAndItsCellsCrossUnchanged(t *testing.T) {
	var database recorder
	exec := Executor{direct(Ports(&database))}
	cells, err := exec.Exec(t.Context(), sample)
	require.NoError(t, err)
	require.Equal(t, sample, database.got)
	require.Equal(t, [][]byte{[]byte("a"), {}, []byte("c")}, cells)
	_, err = exec.Exec(t.Context(), &d1.Query{Statements: []d1.Statement{{Args: []any{1.5}}}})
	require.ErrorContains(t, err, "float64 cannot be bound")
}

func FuzzDecodeQuery(f *testing.F) {
	seed, err := encodeQuery(sample)
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, payload []byte) {
		q, err := decodeQuery(payload)
		if err != nil {
			require.ErrorIs(t, err, abi.ErrMalformed)
			return
		}
		again, err := encodeQuery(q)
		require.NoError(t, err)
		require.Equal(t, payload[1:], again[1:])
	})
}
