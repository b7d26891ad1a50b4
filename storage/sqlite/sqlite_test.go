//go:build unix

package sqlite_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/sqlitefile"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/sqlite"
	"github.com/perdure/perdure/storage/storagetest"
)

func backend(t *testing.T) storagetest.Backend {
	path := filepath.Join(t.TempDir(), "new folder", "a?b#c%41 &é+.db")
	return storagetest.Backend{Exclusive: true, Open: func() (storage.Store, error) { return sqlite.Open(path, sqlite.Options{}) }}
}

func TestContract(t *testing.T) { storagetest.Run(t, backend) }

func TestRandomHistories(t *testing.T) {
	for seed := range uint64(5) {
		require.NoError(t, storagetest.History(seed+2, 300).Check(t.Context(), backend(t)))
	}
}

// files returns everything in the store's folder.
func files(t *testing.T, path string) map[string][]byte {
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	contents := map[string][]byte{}
	for _, entry := range entries {
		contents[entry.Name()], err = os.ReadFile(filepath.Join(filepath.Dir(path), entry.Name()))
		require.NoError(t, err)
	}
	return contents
}

func TestReadingCreatesNothing(t *testing.T) {
	path := tempPath(t)
	s, err := sqlite.Open(path, sqlite.Options{})
	require.NoError(t, err)
	value, err := s.Get(t.Context(), "k")
	require.NoError(t, err)
	require.Nil(t, value)
	require.NoError(t, s.Check(t.Context()))
	require.NoError(t, s.Close())
	require.Empty(t, files(t, path))
}

func TestFilesAreForTheirUserAlone(t *testing.T) {
	path := tempPath(t)
	claimed(t, path, sqlite.Options{})
	for _, suffix := range []string{"", "-wal", "-shm", ".lock"} {
		info, err := os.Stat(path + suffix)
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode().Perm(), suffix)
	}
}

func TestALinkLeadsToTheSameLock(t *testing.T) {
	path, link := tempPath(t), tempPath(t)
	claimed(t, path, sqlite.Options{})
	require.NoError(t, os.Symlink(path, link))
	other, err := sqlite.Open(link, sqlite.Options{})
	require.NoError(t, err)
	_, err = other.Claim(t.Context(), storage.Claim{Owner: "other"})
	require.ErrorIs(t, err, storage.ErrOwned)
	require.NoError(t, other.Close())
}

func TestCommitsAreFullySyncedUnlessRelaxed(t *testing.T) {
	for relaxed, want := range map[bool]string{false: "2 wal", true: "1 wal"} {
		file, err := sqlitefile.New(tempPath(t))
		require.NoError(t, err)
		_, err = d1.File(file, d1.FileOptions{Relaxed: relaxed}).Claim(t.Context(), storage.Claim{Owner: "me"})
		require.NoError(t, err)
		require.Equal(t, want, pragma(t, file, "synchronous")+" "+pragma(t, file, "journal_mode"))
		require.NoError(t, file.Close())
	}
}

func pragma(t *testing.T, file *sqlitefile.File, text string) string {
	cells, err := file.Exec(t.Context(), &d1.Query{Write: true, Statements: []d1.Statement{{SQL: "PRAGMA " + text}}})
	require.NoError(t, err)
	return string(cells[0])
}

// filled returns the path of a closed store that holds some hundreds of rows.
func filled(t *testing.T) string {
	path := tempPath(t)
	s, epoch := claimed(t, path, sqlite.Options{})
	require.NoError(t, s.Commit(t.Context(), epoch, numbered(0, 500, func(int) int { return 300 })))
	require.NoError(t, s.Check(t.Context()))
	require.NoError(t, s.Close())
	return path
}

// An older release meets a store that a newer one wrote. It must say so and change no byte.
func TestNewerStoreIsRefusedUntouched(t *testing.T) {
	path := filled(t)
	conn, err := sqlite3.Open(path)
	require.NoError(t, err)
	require.NoError(t, conn.Exec(fmt.Sprintf("UPDATE perdure SET format=%d WHERE k=''", storage.Format+1)))
	require.NoError(t, conn.Close())
	before := files(t, path)
	_, err = sqlite.Open(path, sqlite.Options{})
	require.ErrorIs(t, err, storage.ErrNewerFormat)
	require.ErrorContains(t, err, path)
	require.Equal(t, before, files(t, path))
}

func TestDamageIsNamedAndLeftUntouched(t *testing.T) {
	for name, damage := range map[string]func([]byte) []byte{
		"not a database": func([]byte) []byte { return []byte(strings.Repeat("some notes\n", 100)) },
		"cut short":      func(b []byte) []byte { return b[:len(b)/2] },
		"pages zeroed":   func(b []byte) []byte { clear(b[len(b)/2:]); return b },
	} {
		path := filled(t)
		require.NoError(t, os.WriteFile(path, damage(files(t, path)["space.db"]), 0o600))
		before := files(t, path)
		s, err := sqlite.Open(path, sqlite.Options{})
		if err == nil {
			err = s.Check(t.Context())
			require.NoError(t, s.Close())
		}
		require.ErrorIs(t, err, storage.ErrDamaged, name)
		require.Equal(t, before, files(t, path), name)
	}
}

// The store runs out of room in the middle of a batch. None of the batch is kept, and the same
// commit succeeds once there is room.
func TestFullStoreLosesNothingAndCarriesOn(t *testing.T) {
	ctx := t.Context()
	file, err := sqlitefile.New(filled(t))
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	s := d1.File(file, d1.FileOptions{})
	head, err := s.Claim(ctx, storage.Claim{Owner: "me"})
	require.NoError(t, err)
	count := func() (n int) {
		for _, err := range storage.All(ctx, s, storage.Scan{Range: storage.Prefix("")}) {
			require.NoError(t, err)
			n++
		}
		return n
	}
	more := numbered(500, 500, func(int) int { return 300 })
	pragma(t, file, "max_page_count=1") // SQLite raises this to the present size
	require.ErrorIs(t, s.Commit(ctx, head.Epoch, more), storage.ErrFull)
	require.Equal(t, 500, count())
	pragma(t, file, "max_page_count=100000")
	require.NoError(t, s.Commit(ctx, head.Epoch, more))
	require.Equal(t, 1000, count())
	require.Equal(t, "ok", pragma(t, file, "integrity_check"))
}

// A conversation is erased after its rows were rewritten and moved about among others. Its text
// must be in no file, free page or log, and the others must still be there.
func TestScrubbedTextIsInNoFile(t *testing.T) {
	for seed := range uint64(6) {
		ctx, path, random := t.Context(), tempPath(t), rand.New(rand.NewPCG(seed, 0))
		s, epoch := claimed(t, path, sqlite.Options{Relaxed: true})
		for range 3000 {
			conversation, word := random.IntN(8), "public "
			if conversation%3 == 1 {
				word = "SECRET "
			}
			value := strings.Repeat(word, 1+random.IntN(1<<random.IntN(11)))
			row := storage.Row{Key: fmt.Sprint(conversation, "/", random.IntN(300)), Value: []byte(value)}
			require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Puts: []storage.Row{row}}))
		}
		found := func(word string) (n int) {
			for _, content := range files(t, path) {
				n += bytes.Count(content, []byte(word))
			}
			return n
		}
		require.NotZero(t, found("SECRET"))
		erase := []storage.Range{storage.Prefix("1/"), storage.Prefix("4/"), storage.Prefix("7/")}
		require.NoError(t, s.Commit(ctx, epoch, &storage.Batch{Clears: erase, Scrub: true}))
		require.Zero(t, found("SECRET"), "seed %d", seed)
		require.NotZero(t, found("public"))
		require.NoError(t, s.Check(ctx))
	}
}

func TestEverySpaceNameHasAFileOfItsOwnInTheFolder(t *testing.T) {
	dir, names := t.TempDir(), []string{"default", "Default", "..", "../up", `a\b`, "a.db", "%41", "A", "é 日"}
	folded := map[string]bool{}
	for _, name := range names {
		path := sqlite.PathIn(dir, name)
		require.Equal(t, dir, filepath.Dir(path))
		folded[strings.ToLower(path)] = true
		claimed(t, path, sqlite.Options{Relaxed: true})
	}
	require.Len(t, folded, len(names))
	spaces, err := sqlite.Spaces(dir)
	require.NoError(t, err)
	require.ElementsMatch(t, names, spaces)
}
