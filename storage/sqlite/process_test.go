//go:build unix

package sqlite_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
)

const writerVariable = "PERDURE_TEST_WRITER"

func TestMain(m *testing.M) {
	if path := os.Getenv(writerVariable); path != "" {
		fmt.Fprintln(os.Stderr, writeUntilKilled(path))
		os.Exit(1)
	}
	m.Run()
}

// writeUntilKilled puts one number in fifty rows, again and again, and prints it after each commit.
func writeUntilKilled(path string) error {
	ctx := context.Background()
	s, err := sqlite.Open(path, sqlite.Options{})
	if err != nil {
		return err
	}
	head, err := s.Claim(ctx, storage.Claim{Owner: "child"})
	for n := 1; err == nil; n++ {
		b := numbered(0, 50, func(int) int { return 0 })
		for i := range b.Puts {
			b.Puts[i].Value = fmt.Appendf(nil, "%0500d", n)
		}
		if err = s.Commit(ctx, head.Epoch, b); err == nil {
			_, err = fmt.Println(n)
		}
	}
	return err
}

// A second process opens a store that a live one is writing: it may read, but not own.
// When the owner is killed in mid-write, the second takes over, and finds every acknowledged
// commit and no half of one.
func TestKilledOwnerIsTakenOverWithNothingLostOrTorn(t *testing.T) {
	ctx, path := t.Context(), tempPath(t)
	for round := range 10 {
		child := exec.CommandContext(ctx, os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), writerVariable+"="+path), os.Stderr
		out, err := child.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, child.Start())
		lines := bufio.NewScanner(out)
		for range 1 + round*7 {
			require.True(t, lines.Scan())
		}
		acknowledged := lines.Text()

		s, err := sqlite.Open(path, sqlite.Options{})
		require.NoError(t, err)
		_, err = s.Claim(ctx, storage.Claim{Owner: "parent"})
		require.ErrorIs(t, err, storage.ErrOwned)
		if round%2 == 0 { // so that the log is also recovered with no other connection open
			require.NoError(t, s.Close())
		}
		require.NoError(t, child.Process.Kill())
		for lines.Scan() {
			acknowledged = lines.Text()
		}
		require.ErrorContains(t, child.Wait(), "killed")

		next, _ := claimed(t, path, sqlite.Options{})
		rows, _, err := next.Scan(ctx, storage.Scan{Range: storage.Prefix("e/"), Limit: 100})
		require.NoError(t, err)
		require.Len(t, rows, 50)
		for _, row := range rows {
			require.Equal(t, rows[0].Value, row.Value)
		}
		stored, _ := strconv.Atoi(string(rows[0].Value))
		heard, _ := strconv.Atoi(acknowledged)
		require.Contains(t, []int{heard, heard + 1}, stored)
		require.NoError(t, next.Check(ctx))
		require.NoError(t, next.Close())
		require.NoError(t, s.Close())
	}
}
