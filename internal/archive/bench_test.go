//go:build !wasip1

package archive_test

import (
	"io"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/friend"
	"github.com/perdure/perdure/storage/sqlite"
)

var internals = durable.Internals(friend.Key{})

// BenchmarkOneGigabyte exports a SQLite space of 500,000 entries of 2 kB, alone and into an import.
func BenchmarkOneGigabyte(b *testing.B) {
	const entries, size = 500_000, 2000
	open := func() *durable.Engine {
		store, err := sqlite.Open(filepath.Join(b.TempDir(), "space.db"), sqlite.Options{})
		require.NoError(b, err)
		e, err := durable.Open(b.Context(), store, durable.Options{})
		require.NoError(b, err)
		b.Cleanup(func() { require.NoError(b, e.Close()) })
		return e
	}
	source, entry := open(), []byte(`"`+strings.Repeat("x", size-2)+`"`)
	for range entries / 500 {
		require.NoError(b, source.Update(b.Context(), func(tx *durable.Tx) error {
			for range 500 {
				internals.AppendLog(tx.In("a"), func(int64) []byte { return entry })
			}
			return nil
		}))
	}
	measure := func(name string, work func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(entries * size)
			for b.Loop() {
				work(b)
			}
			// The runtime never unmaps, so this is the most that it has needed so far.
			mapped := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
			metrics.Read(mapped)
			b.ReportMetric(float64(mapped[0].Value.Uint64())/(1<<20), "peak-MiB")
		})
	}
	measure("export", func(b *testing.B) { require.NoError(b, source.Export(b.Context(), io.Discard)) })
	measure("export and import", func(b *testing.B) {
		r, w := io.Pipe()
		go func() { _ = w.CloseWithError(source.Export(b.Context(), w)) }()
		require.NoError(b, open().Import(b.Context(), r, nil))
	})
}
