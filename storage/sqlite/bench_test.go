//go:build !wasip1

package sqlite_test

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
)

func claimed(t testing.TB, path string, o sqlite.Options) (*sqlite.Store, storage.Epoch) {
	t.Helper()
	s, err := sqlite.Open(path, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	head, err := s.Claim(t.Context(), storage.Claim{Owner: "test"})
	require.NoError(t, err)
	return s, head.Epoch
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "space.db") }

func numbered(first, count int, size func(i int) int) *storage.Batch {
	b := &storage.Batch{}
	for i := first; i < first+count; i++ {
		b.Puts = append(b.Puts, storage.Row{Key: fmt.Sprintf("e/%09d", i), Value: bytes.Repeat([]byte("x"), size(i))})
	}
	return b
}

func BenchmarkCommitOneRow(b *testing.B) {
	for name, o := range map[string]sqlite.Options{"full": {}, "relaxed": {Relaxed: true}} {
		b.Run(name, func(b *testing.B) {
			s, epoch := claimed(b, tempPath(b), o)
			batch := numbered(0, 1, func(int) int { return 150 })
			for i := 0; b.Loop(); i++ {
				strconv.AppendInt(batch.Puts[0].Value[:0], int64(i), 10) // SQLite skips a write that changes nothing
				if err := s.Commit(b.Context(), epoch, batch); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkBareCommit is the floor under BenchmarkCommitOneRow: the driver alone, changing one row.
func BenchmarkBareCommit(b *testing.B) {
	conn, err := sqlite3.Open(tempPath(b))
	require.NoError(b, err)
	require.NoError(b, conn.Exec("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; CREATE TABLE t(n); INSERT INTO t VALUES(0)"))
	update, _, err := conn.Prepare("UPDATE t SET n=n+1")
	require.NoError(b, err)
	for b.Loop() {
		if err := update.Exec(); err != nil {
			b.Fatal(err)
		}
	}
	require.NoError(b, errors.Join(update.Close(), conn.Close()))
}

func BenchmarkCommit2000Rows(b *testing.B) {
	s, epoch := claimed(b, tempPath(b), sqlite.Options{Relaxed: true})
	for i := 0; b.Loop(); i += 2000 {
		b.StopTimer()
		batch := numbered(i, 2000, func(int) int { return 150 })
		b.StartTimer()
		require.NoError(b, s.Commit(b.Context(), epoch, batch))
	}
}

func BenchmarkOpenAndRead5000Rows(b *testing.B) {
	path := tempPath(b)
	s, epoch := claimed(b, path, sqlite.Options{Relaxed: true})
	require.NoError(b, s.Commit(b.Context(), epoch, numbered(0, 5000, func(i int) int { return 200 + i*37%5000 })))
	require.NoError(b, s.Close())
	for b.Loop() {
		s, err := sqlite.Open(path, sqlite.Options{})
		require.NoError(b, err)
		rows := 0
		for _, err := range storage.All(b.Context(), s, storage.Scan{Range: storage.Prefix("e/")}) {
			if rows++; err != nil {
				b.Fatal(err)
			}
		}
		require.Equal(b, 5000, rows)
		require.NoError(b, s.Close())
	}
}

func BenchmarkOpenAndClaim(b *testing.B) {
	existing := tempPath(b)
	for name, path := range map[string]func() string{"new": func() string { return tempPath(b) }, "existing": func() string { return existing }} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				s, _ := claimed(b, path(), sqlite.Options{Relaxed: true})
				b.StopTimer()
				require.NoError(b, s.Close())
				b.StartTimer()
			}
		})
	}
}
