package envtest

import (
	"strings"
	"unicode/utf8"

	"github.com/perdure/perdure/env"
)

func fileCases() []Case {
	return []Case{
		{Name: "a written file is read back", run: func(s *session) {
			s.write("a b/ü/f.txt", "one\ntwo\nthree", "empty", "", "saved", "\ufeffone\r\ntwo\r\n")
			s.shows(env.Read{Path: "./a b/ü/../ü/f.txt"}, "1\tone\n2\ttwo\n3\tthree")
			s.shows(env.Read{Path: "a b/ü/f.txt", Offset: 2, Limit: 1}, "2\ttwo\n[lines 2 to 2 shown; more follow: read on with offset 3]")
			s.refuses(env.Read{Path: "a b/ü/f.txt", Offset: 4}, "only 3 lines")
			s.shows(env.Read{Path: "empty"}, "[the file is empty]")
			s.shows(env.Read{Path: "saved"}, "1\tone\n2\ttwo")
			s.holds("saved", "\ufeffone\r\ntwo\r\n")
			s.shows(env.Ls{}, "a b/\nempty\nsaved")
			s.shows(env.Ls{Limit: 1}, "a b/\n[2 more names left out]")
		}},
		{Name: "the wrong kind of path is named", run: func(s *session) {
			s.write("d/f", "x", "binary", "a\x00b")
			s.require(s.refuses(env.Read{Path: "d/nothing"}, "no such file").NotFound, "NotFound is not set")
			s.require(s.refuses(env.Ls{Path: "nothing"}, "no such file").NotFound, "NotFound is not set")
			s.require(!s.refuses(env.Raw{Path: "d"}, "is a folder").NotFound, "NotFound is set for a folder")
			s.refuses(env.Write{Path: "d"}, "is a folder")
			s.refuses(env.Write{Path: ""}, "is a folder")
			s.refuses(env.Write{Path: "d/f/g"}, "is not a folder")
			s.refuses(env.Ls{Path: "d/f"}, "is not a folder")
			s.refuses(env.Read{Path: "binary"}, "is not UTF-8 text")
			s.refuses(env.Write{Path: "a\x00b"}, "not a valid path")
			s.holds("d/f", "x")
		}},
		// The model names a path above the workspace, by ".." or from the machine's root.
		{Name: "file tools stay in the workspace", run: func(s *session) {
			for _, path := range []string{"../envtest-outside", "a/../../envtest-outside", "/envtest-outside/f"} {
				for _, args := range []env.Args{
					env.Read{Path: path}, env.Raw{Path: path}, env.Write{Path: path}, env.Edit{Path: path, OldText: "a"},
					env.Ls{Path: path}, env.Find{Path: path, Pattern: "*"}, env.Grep{Path: path, Pattern: "a"},
				} {
					s.refuses(args, "outside the workspace")
				}
			}
		}},
		// A file saved on Windows is edited with the plain line endings that a model writes.
		{Name: "an edit keeps line endings and the byte-order mark", run: func(s *session) {
			s.write("f", "\ufeffone\r\ntwo\r\nthree\r\n", "mixed", "a\r\nb\nc\r\n")
			diff := s.succeeds(env.Edit{Path: "f", OldText: "one\ntwo", NewText: "1\n1.5\n2"}).Diff
			s.holds("f", "\ufeff1\r\n1.5\r\n2\r\nthree\r\n")
			s.require(strings.Contains(diff, "-two\n") && strings.Contains(diff, "+1.5\n"), "the diff is %q", diff)
			s.shows(env.Edit{Path: "mixed", OldText: "b", NewText: "b\nB"}, "Edited mixed at line 2.")
			s.holds("mixed", "a\r\nb\nB\nc\r\n")
		}},
		{Name: "an edit needs exactly one match", run: func(s *session) {
			s.write("f", "x\naaa\nx\n")
			s.refuses(env.Edit{Path: "f", OldText: "y", NewText: "z"}, "not found")
			s.refuses(env.Edit{Path: "f", OldText: "x", NewText: "z"}, "lines 1 and 3")
			s.refuses(env.Edit{Path: "f", OldText: "aa", NewText: "z"}, "more than once")
			s.refuses(env.Edit{Path: "f", NewText: "z"}, "empty")
			s.holds("f", "x\naaa\nx\n")
		}},
		{Name: "large files give bounded results", run: func(s *session) {
			s.write("wide", strings.Repeat("€", 100_000), "long", strings.Repeat("€€€€€€€€€€ line\n", 10_000))
			for _, args := range []env.Args{
				env.Read{Path: "wide"}, env.Read{Path: "long"}, env.Raw{Path: "wide", MaxBytes: 1000},
				env.Grep{Pattern: "€", Limit: 1 << 30},
			} {
				r := s.succeeds(args)
				s.require(r.Truncated && len(r.Text) < 52<<10, "%+v gave %d bytes, truncated: %v", args, len(r.Text), r.Truncated)
				s.require(utf8.ValidString(r.Text) && !strings.ContainsRune(r.Text, utf8.RuneError), "%+v cut a character in two", args)
			}
		}},
		{Name: "an image is returned as one", run: func(s *session) {
			const gif = "GIF89a\x01\x00\x01\x00\x00\x00\x00;"
			s.write("picture", gif)
			r := s.succeeds(env.Read{Path: "picture"})
			s.require(r.MediaType == "image/gif" && string(r.Image) == gif, "got %+v", r)
		}},
	}
}

func searchCases() []Case {
	return []Case{
		{Name: "grep finds lines", run: func(s *session) {
			s.write("a.go", "1\n2\nfunc A()\n4\n5\n6\nfunc B()\r\n", "d/b.txt", "\ufeffFUNC c()\n", "binary", "func\x00")
			s.shows(env.Grep{Pattern: `^func \w\(\)$`}, "a.go:3:func A()\na.go:7:func B()")
			s.shows(env.Grep{Pattern: "^func", IgnoreCase: true, Glob: "*.{txt,md}"}, "d/b.txt:1:FUNC c()")
			s.shows(env.Grep{Pattern: "c(", Literal: true, Path: "d/b.txt"}, "d/b.txt:1:FUNC c()")
			s.shows(env.Grep{Pattern: "func", Context: 1}, "a.go-2-2\na.go:3:func A()\na.go-4-4\n--\na.go-6-6\na.go:7:func B()")
			s.shows(env.Grep{Pattern: "absent"}, "No matches.")
			s.refuses(env.Grep{Pattern: "c("}, "missing closing )")
			s.refuses(env.Grep{Pattern: "c", Glob: "["}, "not a valid glob")
			s.require(s.succeeds(env.Grep{Pattern: "func", Limit: 1}).Truncated, "a match was left out in silence")
			s.require(!s.succeeds(env.Grep{Pattern: "func", Limit: 2}).Truncated, "nothing was left out")
		}},
		{Name: "searches honour gitignore", run: func(s *session) {
			s.write(".gitignore", "*.log\r\n!keep.log\r\n/build/\r\n", "d/.gitignore", "!d.log\nsecret\n", ".git/config", "hit")
			for _, path := range []string{"a.log", "keep.log", "build/x", "d/build/x", "d/d.log", "d/e.log", "d/secret", "secret"} {
				s.write(path, "hit")
			}
			s.shows(env.Find{Pattern: "[^.]*"}, "keep.log\nsecret\nd/d.log\nd/build/x")
			s.shows(env.Grep{Pattern: "hit", Path: "d"}, "d/d.log:1:hit\nd/build/x:1:hit")
			s.shows(env.Find{Pattern: "d/**/x"}, "d/build/x")
			s.shows(env.Find{Pattern: "build/*", Path: "d"}, "d/build/x")
			s.shows(env.Grep{Pattern: "hit", Path: "build"}, "build/x:1:hit") // asked for by name
		}},
	}
}
