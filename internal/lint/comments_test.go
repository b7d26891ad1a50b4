package lint

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var notPublic = regexp.MustCompile(`(^|/)(internal|testdata|bench)/|_test\.go$`)

// undocumented lists the public packages, and their exported names, that have no doc comment. A
// comment on a group of constants or variables counts for each.
func undocumented(t *testing.T, tree fs.FS) (missing []string) {
	described := map[string]bool{}
	for name, text := range read(t, tree, ".go") {
		file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.ParseComments|parser.SkipObjectResolution)
		if notPublic.MatchString(name) || err == nil && file.Name.Name == "main" {
			continue
		}
		require.NoError(t, err)
		described[path.Dir(name)] = described[path.Dir(name)] || file.Doc != nil
		check := func(id *ast.Ident, comments ...*ast.CommentGroup) {
			if id.IsExported() && !slices.ContainsFunc(comments, func(c *ast.CommentGroup) bool { return c.Text() != "" }) {
				missing = append(missing, name+" "+id.Name)
			}
		}
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				if d.Recv == nil || receiverIsExported(d.Recv.List[0].Type) {
					check(d.Name, d.Doc)
				}
			case *ast.GenDecl:
				for _, spec := range d.Specs {
					switch s := spec.(type) {
					case *ast.TypeSpec:
						check(s.Name, s.Doc, d.Doc)
					case *ast.ValueSpec:
						for _, id := range s.Names {
							check(id, s.Doc, s.Comment, d.Doc)
						}
					}
				}
			}
		}
	}
	require.NotEmpty(t, described)
	for folder, ok := range described {
		if !ok {
			missing = append(missing, "package "+folder)
		}
	}
	slices.Sort(missing)
	return missing
}

func receiverIsExported(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if id, ok := node.(*ast.Ident); ok {
			return id.IsExported()
		}
	}
	return false
}

func TestEveryExportedNameHasADocComment(t *testing.T) {
	assert.Empty(t, undocumented(t, os.DirFS(root)))
}

func TestAMissingDocCommentIsFound(t *testing.T) {
	source := &fstest.MapFile{Data: []byte(`package a
type A[T any] struct{}
func (*A[T]) B() {}
func (hidden[T]) C() {}
// D is described.
func D() {}
const (
	E = 1 // described
	F = 2
)`)}
	assert.Equal(t, []string{"a/a.go A", "a/a.go B", "a/a.go F", "package a"}, undocumented(t, fstest.MapFS{"a/a.go": source, "internal/a/a.go": source}))
}
