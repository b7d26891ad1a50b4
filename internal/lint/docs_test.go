package lint

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// published is how a page that is read outside the repository links into it.
const published = "https://" + module + "/blob/main/"

var (
	codeSpan     = regexp.MustCompile("`[^`]*`")
	link         = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)|(?:src|href)="([^"]+)"|^\[[^\]]+\]: (\S+)`)
	heading      = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor  = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
	packageFirst = regexp.MustCompile(`\A(?://.*\n|\s)*package \w+`)
)

// placed is a piece of a page, with its file and line.
type placed struct{ at, text string }

type page struct {
	anchors       []string
	links, blocks []placed
}

func parsePage(name, text string) (p page) {
	var fence, language string
	var block placed
	seen := map[string]int{}
	for i, line := range strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n") {
		at, bare := fmt.Sprintf("%s:%d", name, i+1), strings.TrimSpace(line)
		switch {
		case fence != "" && bare == fence:
			if fence = ""; language == "go" {
				p.blocks = append(p.blocks, block)
			}
		case fence != "":
			block.text += line + "\n"
		case strings.HasPrefix(bare, "```"):
			language = strings.TrimLeft(bare, "`")
			fence, block = strings.TrimSuffix(bare, language), placed{at: at}
		default:
			for _, m := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, "x"), -1) {
				p.links = append(p.links, placed{at, m[1] + m[2] + m[3]})
			}
			if m := heading.FindStringSubmatch(line); m != nil {
				anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
				if seen[anchor]++; seen[anchor] > 1 {
					anchor = fmt.Sprintf("%s-%d", anchor, seen[anchor]-1)
				}
				p.anchors = append(p.anchors, anchor)
			}
		}
	}
	return p
}

// read returns the files with that ending, less those that are installed or built.
func read(t *testing.T, tree fs.FS, ending string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "node_modules" || name == "dist") {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ending) {
			return err
		}
		text, err := fs.ReadFile(tree, name)
		files[name] = string(text)
		return err
	}))
	return files
}

func readPages(t *testing.T, tree fs.FS) map[string]page {
	pages := map[string]page{}
	for name, text := range read(t, tree, ".md") {
		pages[name] = parsePage(name, text)
	}
	return pages
}

func brokenLinks(t *testing.T, tree fs.FS) (broken []string) {
	pages := readPages(t, tree)
	for name, p := range pages {
		for _, l := range p.links {
			target, err := url.Parse(strings.Replace(l.text, published, "/", 1))
			if err == nil && target.Scheme != "" {
				continue
			}
			file := name
			if err == nil && target.Path != "" {
				if file = path.Join(path.Dir(name), target.Path); path.IsAbs(target.Path) {
					file = path.Clean(target.Path[1:])
				}
				_, err = fs.Stat(tree, file)
			}
			if err != nil || target.Fragment != "" && !slices.Contains(pages[file].anchors, target.Fragment) {
				broken = append(broken, l.at+" "+l.text)
			}
		}
	}
	slices.Sort(broken)
	return broken
}

// flatten drops indentation, and the spaces that gofmt adds to line things up.
func flatten(code string) string {
	var flat strings.Builder
	for line := range strings.Lines(strings.TrimSpace(code)) {
		flat.WriteString("\n" + strings.Join(strings.Fields(line), " "))
	}
	return flat.String() + "\n"
}

// badCode lists the Go blocks that are whole files and do not compile, or parts that no Go file holds.
func badCode(t *testing.T, tree fs.FS) (bad []string) {
	var sources []string
	for _, text := range read(t, tree, ".go") {
		sources = append(sources, flatten(text))
	}
	var whole []placed
	for _, p := range readPages(t, tree) {
		for _, block := range p.blocks {
			flat := flatten(block.text)
			if packageFirst.MatchString(block.text) {
				whole = append(whole, block)
			} else if !slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, flat) }) {
				bad = append(bad, block.at+" is in no Go file")
			}
		}
	}
	bad = append(bad, compile(t, whole)...)
	slices.Sort(bad)
	return bad
}

// compile shows the files to the go command as packages at the repository's top, and links nothing.
func compile(t *testing.T, files []placed) (failures []string) {
	require.NotEmpty(t, files)
	temp, replace := t.TempDir(), map[string]string{}
	args := []string{"list", "-e", "-export", "-overlay", filepath.Join(temp, "overlay.json"), "-json=Error,DepsErrors"}
	for i, file := range files {
		folder := fmt.Sprintf("./docblock%d", i)
		replace[folder+"/block.go"] = filepath.Join(temp, fmt.Sprintf("%d.go", i))
		require.NoError(t, os.WriteFile(replace[folder+"/block.go"], []byte(file.text), 0o600))
		args = append(args, folder)
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(temp, "overlay.json"), overlay, 0o600))
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = root, t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	results := json.NewDecoder(strings.NewReader(string(out)))
	for _, file := range files {
		var problems map[string]any
		require.NoError(t, results.Decode(&problems))
		if len(problems) > 0 {
			t.Log(file.at, problems)
			failures = append(failures, file.at+" does not compile")
		}
	}
	return failures
}

func TestLinksInTheDocsResolve(t *testing.T) {
	require.NotEmpty(t, readPages(t, os.DirFS(root))["docs/install.md"].links)
	assert.Empty(t, brokenLinks(t, os.DirFS(root)))
}

func TestGoInTheDocsCompiles(t *testing.T) { assert.Empty(t, badCode(t, os.DirFS(root))) }

func TestEachRuleOfTheDocsCanFail(t *testing.T) {
	lines := func(text ...string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(strings.Join(text, "\n"))} }
	tree := fstest.MapFS{
		"a.go": lines("func f() {", "\tone()", "\ttwo()", "}"),
		"README.md": lines("# The `top`, too", "[a](docs/b.md#twice-1) [b](#the-top-too) [c](docs) `[d](code)` [e](https://example.com)",
			"[f](docs/gone.md) [g](docs/b.md#gone) [h]("+published+"gone.md)"),
		"docs/b.md": lines("## Twice", "## Twice", "[up](../README.md)",
			"```go", "one()", "two()", "```",
			"```go", "two()", "one()", "```",
			"```go", "package a", "var x int = `[i](code)`", "```",
			"```go", "package a", `import _ "`+module+`/gone"`, "```",
			"```go", "// Package a is fine.", "package a", "```"),
	}
	assert.Equal(t, []string{"README.md:3 docs/b.md#gone", "README.md:3 docs/gone.md", "README.md:3 " + published + "gone.md"}, brokenLinks(t, tree))
	assert.Equal(t, []string{"docs/b.md:12 does not compile", "docs/b.md:16 does not compile", "docs/b.md:8 is in no Go file"}, badCode(t, tree))
}
