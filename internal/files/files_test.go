//go:build !wasip1

package files

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/env"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line gives another
	os.Exit(m.Run())
}

// plain is an FS, and any of its folders, over package fs.
type plain struct {
	fs.FS
	at string
}

func (p plain) Open(name string) (io.ReadCloser, error) {
	if info, err := fs.Stat(p.FS, path.Join(p.at, name)); err == nil && info.IsDir() {
		return nil, ErrFolder
	}
	return p.FS.Open(path.Join(p.at, name))
}

func (p plain) Folder(name string) (Folder, error) { return plain{p.FS, name}, nil }
func (plain) Close() error                         { return nil }

func (p plain) Entries() (entries []Entry, err error) {
	list, err := fs.ReadDir(p.FS, p.at)
	for _, entry := range list {
		entries = append(entries, Entry{entry.Name(), entry.Type()})
	}
	return entries, err
}

func lookIn(t *testing.T, content string, args env.Args) env.Result {
	result, err := Workspace{FS: plain{FS: fstest.MapFS{"f": {Data: []byte(content)}}}}.Look(t.Context(), args)
	require.NoError(t, err)
	return result
}

func joined(pieces []string, least, most int, separator string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), least, most), func(s []string) string { return strings.Join(s, separator) })
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	top := t.TempDir()
	git := func(args ...string) string {
		command := exec.Command("git", append([]string{"-C", top, "-c", "core.excludesFile=", "-c", "core.ignoreCase=false"}, args...)...)
		out, err := command.Output()
		require.NoError(t, err)
		return string(out)
	}
	git("init", "-q")
	for _, folder := range []string{".", "a", "b", "a/a", "a/b", "b/a", "a/b/a", ".git/info"} {
		require.NoError(t, os.MkdirAll(filepath.Join(top, folder), 0o755))
		for _, name := range []string{"c", "ab", "c.o", "1.o", "{c}", "#c", "!c", "c ", "]"} {
			require.NoError(t, os.WriteFile(filepath.Join(top, folder, name), nil, 0o644))
		}
	}
	segments := []string{
		"a", "a", "b", "c", "*", "**", "**", "?", "*.o", "a*", "*b*", "[ab]", "[!a]", "[^a-c].o", "[[:digit:]].o", "[]]",
		"{c}", "{a,b}", "#c", `\#c`, `\!c`, `c\ `, "c ", `c\`,
	}
	rule := rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "", "!", "/", "!/"}).Draw(t, "start") + joined(segments, 1, 3, "/").Draw(t, "path") +
			rapid.SampledFrom([]string{"\n", "\n", "/\n", "\r\n", "  \n"}).Draw(t, "end")
	})
	rapid.Check(t, func(rt *rapid.T) {
		for _, file := range []string{".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude"} {
			rules := strings.Join(rapid.SliceOfN(rule, 0, 4).Draw(rt, file), "") + "unclosed[\n"
			require.NoError(rt, os.WriteFile(filepath.Join(top, file), []byte(rules), 0o644))
		}
		result, err := Workspace{FS: plain{FS: os.DirFS(top)}}.Look(t.Context(), env.Find{Pattern: "*"})
		require.NoError(rt, err)
		lines := func(text string) []string { return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }) }
		require.ElementsMatch(rt, lines(git("ls-files", "--others", "--exclude-standard")), lines(strings.TrimPrefix(result.Text, "No files match.")))
	})
}

// slowGrep is the obvious way: every line against the expression.
func slowGrep(content string, pattern *regexp.Regexp, around int) string {
	var lines, out []string
	for line := range strings.Lines(content) {
		lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	}
	marks := make([]rune, len(lines))
	for i, line := range lines {
		if pattern.MatchString(line) {
			for j := max(i-around, 0); j <= min(i+around, len(lines)-1); j++ {
				marks[j] = max(marks[j], '-')
			}
			marks[i] = ':'
		}
	}
	for i, mark := range marks {
		if mark != 0 && around > 0 && len(out) > 0 && marks[i-1] == 0 {
			out = append(out, "--")
		}
		if mark != 0 {
			out = append(out, valid(fmt.Sprintf("f%c%d%c%s", mark, i+1, mark, lines[i])))
		}
	}
	if out == nil {
		return "No matches."
	}
	return strings.Join(out, "\n")
}

func TestGrepAgreesWithTheObviousWay(t *testing.T) {
	parts := []string{
		"ab", "ks", "é", "K", "(?i)", "(?i:ab)", "|", "^", "$", `\b`, `\B`, ".", ".*", `\s`, `\w+`, "[^a]", "(ab|ks)", "(ab)?", "(ab){0,2}",
		"(ks)+", `\pL`, `\x{fffd}`, "[à-ü]", `\z`, "(?s:.)",
	}
	text := joined([]string{"a", "b", "ab", "AB", "ks", "KS", "\u212a\u017f", "é", "É", " ", "\xff", "\r", "\n", "\n", "\r\n"}, 0, 40, "")
	rapid.Check(t, func(rt *rapid.T) {
		content := text.Draw(rt, "text")
		for range 20 {
			source, around := joined(parts, 1, 4, "").Draw(rt, "pattern"), rapid.IntRange(0, 2).Draw(rt, "context")
			require.Equal(rt, slowGrep(content, regexp.MustCompile(source), around), lookIn(t, content, env.Grep{Pattern: source, Context: around}).Text)
		}
	})
}

func TestGrepKeepsItsPlaceAcrossWindows(t *testing.T) {
	const filler = "0123456789abcde\n"
	rapid.Check(t, func(rt *rapid.T) {
		lines := rapid.IntRange(firstWindow/len(filler)-8, firstWindow/len(filler)).Draw(rt, "lines")
		edge := joined([]string{filler, filler, "hit and the rest\n", "\n"}, 0, 12, "")
		content := strings.Repeat(filler, lines) + edge.Draw(rt, "first") + strings.Repeat(filler, lines) + edge.Draw(rt, "second")
		around := rapid.IntRange(0, 3).Draw(rt, "context")
		require.Equal(rt, slowGrep(content, regexp.MustCompile("hit"), around), lookIn(t, content, env.Grep{Pattern: "hit", Context: around}).Text)
	})
}

// The expression has about a million states, far more than an automaton may build.
func TestGrepOutlivesItsAutomaton(t *testing.T) {
	var content strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&content, "%032b\n", uint32(i)*2654435761)
	}
	const source = "1[01]{19}00000$"
	require.Equal(t, slowGrep(content.String(), regexp.MustCompile(source), 0), lookIn(t, content.String(), env.Grep{Pattern: source}).Text)
}

func TestLowerASCIITouchesNothingElse(t *testing.T) {
	for c := range 256 {
		want := byte(c)
		if c >= 'A' && c <= 'Z' {
			want += 'a' - 'A'
		}
		require.Equal(t, bytes.Repeat([]byte{want}, 11), lowerASCII(nil, bytes.Repeat([]byte{byte(c)}, 11)))
	}
}

func TestGrepShowsTheMatchInAVeryLongLine(t *testing.T) {
	result := lookIn(t, strings.Repeat("é", 100_000)+"hit\n"+strings.Repeat("x", maxWindow+10)+"\nhit", env.Grep{Pattern: "hit"})
	require.Equal(t, "f:1:"+strings.Repeat("é", 63)+"hit [bytes 199875 to 200003 of a line of 200003]\nf:3:hit", result.Text)
}

func TestAnEditGivesTheSameResultHoweverTheFileWasSaved(t *testing.T) {
	text := joined([]string{"a", "b", "é", "\n"}, 1, 8, "")
	rapid.Check(t, func(t *rapid.T) {
		oldText, newText := text.Draw(t, "old"), text.Draw(t, "new")
		content := text.Draw(t, "before") + oldText + text.Draw(t, "after") + "\n"
		saved := func(s string) string { return byteOrder + strings.ReplaceAll(s, "\n", "\r\n") }
		clean, _, cleanErr := replaceOnce(content, oldText, newText)
		windows, _, windowsErr := replaceOnce(saved(content), oldText, newText)
		require.Equal(t, cleanErr, windowsErr)
		require.Equal(t, oldText != newText && strings.Index(content, oldText) == strings.LastIndex(content, oldText), cleanErr == nil)
		if cleanErr == nil {
			require.Equal(t, strings.Replace(content, oldText, newText, 1), clean)
			require.Equal(t, saved(clean), windows)
		}
	})
}

func TestImagesAreKnownByContentAndBounded(t *testing.T) {
	for magic, want := range map[string]string{
		"\x89PNG\r\n\x1a\n": "image/png", "\xff\xd8\xff\xe0": "image/jpeg", "RIFF\x10\x00\x00\x00WEBPVP8 ": "image/webp", "GIF89a is a format": "",
	} {
		require.Equal(t, want, lookIn(t, magic, env.Read{Path: "f"}).MediaType)
	}
	require.Contains(t, lookIn(t, "\xff\xd8\xff"+strings.Repeat("x", maxImage), env.Read{Path: "f"}).Text, "make a smaller copy")
}

// listing notes the folders that are opened.
type listing struct {
	plain
	opened *[]string
}

func (l listing) Folder(name string) (Folder, error) {
	*l.opened = append(*l.opened, name)
	return l.plain.Folder(name)
}

func TestASearchListsOnlyTheFoldersAboveItThatHaveRules(t *testing.T) {
	var opened []string
	tree := fstest.MapFS{"a/.gitignore": {Data: []byte("*.log")}, "a/b/c/f.go": {}, "a/b/c/f.log": {}}
	result, err := Workspace{FS: listing{plain{FS: tree}, &opened}}.Look(t.Context(), env.Find{Pattern: "*", Path: "a/b/c"})
	require.NoError(t, err)
	require.Equal(t, "a/b/c/f.go", result.Text)
	require.ElementsMatch(t, []string{"a", "a/b/c"}, opened)
}
