package files

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/perdure/perdure/env"
)

const (
	// MaxFile bounds the content of a write, and a file before and after an edit, in bytes.
	MaxFile      = 16 << 20
	maxDiff      = 32 << 10
	maxDiffInput = 1 << 20
)

// Change is a write or an edit that is ready to be applied. If Result.Failed is set, there is
// nothing to apply.
type Change struct {
	Path string
	// Old is the content that is replaced, up to one byte past [MaxFile].
	Old, New string
	// Result is what to answer once the change has landed.
	Result env.Result
}

// Prepare works out an [env.Write] or an [env.Edit]. The caller keeps other changes out until it
// has applied this one.
func (w Workspace) Prepare(args env.Args) Change {
	var c Change
	switch a := args.(type) {
	case env.Write:
		c.Result = w.at(a.Path, func(p string) (env.Result, error) { return w.write(&c, p, a) })
	case env.Edit:
		c.Result = w.at(a.Path, func(p string) (env.Result, error) { return w.edit(&c, p, a) })
	case env.MCP:
		c.Result = Refusal(needsRunner)
	default:
		c.Result = Refusal("%s is not an operation that changes a file", args.Kind())
	}
	return c
}

const needsRunner = "this needs a runner: set PERDURE_RUNNER_URL and PERDURE_RUNNER_TOKEN"

var errTooLarge = errors.New("is over the limit of 16 MiB for writes and edits")

func (w Workspace) write(c *Change, path string, a env.Write) (env.Result, error) {
	if len(a.Content) > MaxFile {
		return env.Result{}, errTooLarge
	}
	if strings.HasSuffix(a.Path, "/") {
		return env.Result{}, ErrFolder
	}
	old, err := w.load(path, MaxFile+1)
	verb := "Replaced"
	if errors.Is(err, fs.ErrNotExist) {
		verb = "Created"
	} else if err != nil {
		return env.Result{}, err
	}
	*c = Change{Path: path, Old: old, New: a.Content}
	return env.Result{Text: fmt.Sprintf("%s %s (%d bytes).", verb, valid(path), len(c.New)), Diff: c.diff()}, nil
}

func (w Workspace) edit(c *Change, path string, a env.Edit) (env.Result, error) {
	old, err := w.load(path, MaxFile+1)
	if err != nil {
		return env.Result{}, err
	}
	if len(old) > MaxFile {
		return env.Result{}, errTooLarge
	}
	edited, line, err := replaceOnce(old, a.OldText, a.NewText)
	if err != nil {
		return env.Result{}, err
	}
	if len(edited) > MaxFile {
		return env.Result{}, errTooLarge
	}
	*c = Change{Path: path, Old: old, New: edited}
	return env.Result{Text: fmt.Sprintf("Edited %s at line %d.", valid(path), line), Diff: c.diff()}, nil
}

func unixLines(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

// replaceOnce matches without regard to line endings or a byte-order mark, and leaves every byte
// outside the match as it was. It also returns the line on which the match starts.
func replaceOnce(content, oldText, newText string) (string, int, error) {
	body, marked := strings.CutPrefix(content, byteOrder)
	if marked {
		oldText, newText = strings.TrimPrefix(oldText, byteOrder), strings.TrimPrefix(newText, byteOrder)
	}
	text, oldText, newText := unixLines(body), unixLines(oldText), unixLines(newText)
	if oldText == "" {
		return "", 0, errors.New("old_text is empty; use write to create or replace a whole file")
	}
	if oldText == newText {
		return "", 0, errors.New("old_text and new_text are the same, so nothing was changed")
	}
	at := strings.Index(text, oldText)
	if at < 0 {
		return "", 0, errors.New("old_text was not found, so nothing was changed; it must match exactly, white space included")
	}
	lineOf := func(offset int) int { return 1 + strings.Count(text[:offset], "\n") }
	if again := strings.Index(text[at+1:], oldText); again >= 0 {
		return "", 0, fmt.Errorf("old_text occurs more than once, first on lines %d and %d, so nothing was changed; include more of the text around it",
			lineOf(at), lineOf(at+1+again))
	}
	start := advance(body, 0, at)
	end := advance(body, start, len(oldText))
	if usesCRLF(body, start) {
		newText = strings.ReplaceAll(newText, "\n", "\r\n")
	}
	return content[:len(content)-len(body)+start] + newText + body[end:], lineOf(at), nil
}

// advance moves n bytes on from an offset of s, counting CRLF as one.
func advance(s string, offset, n int) int {
	for ; n > 0; n-- {
		if s[offset] == '\r' && offset+1 < len(s) && s[offset+1] == '\n' {
			offset++
		}
		offset++
	}
	return offset
}

// usesCRLF looks at the line that holds offset, or the one before if that has no ending.
func usesCRLF(s string, offset int) bool {
	end := strings.LastIndexByte(s[:offset], '\n')
	if next := strings.IndexByte(s[offset:], '\n'); next >= 0 {
		end = offset + next
	}
	return end > 0 && s[end-1] == '\r'
}

func (c *Change) diff() string {
	if len(c.Old) > maxDiffInput || len(c.New) > maxDiffInput || strings.ContainsRune(c.Old, 0) {
		return ""
	}
	diff := valid(udiff.Unified("a/"+c.Path, "b/"+c.Path, unixLines(c.Old), unixLines(c.New)))
	if len(diff) > maxDiff {
		kept := strings.LastIndexByte(diff[:maxDiff], '\n') + 1
		return fmt.Sprintf("%s\\ %d more bytes of the diff left out\n", diff[:kept], len(diff)-kept)
	}
	return diff
}
