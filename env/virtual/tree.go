package virtual

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/files"
)

// The limits suit a host with 128 MB of memory, and count folders as files.
const (
	maxFileBytes  = 4 << 20
	maxTotalBytes = 512 << 20
	maxFiles      = 50_000
)

// node is a name in a folder. It is apart from the content, so that a listing reads no content.
type node struct {
	Name   string `json:"name"`
	Folder bool   `json:"folder,omitempty"`
}

type usage struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

var (
	nodes    = durable.NewDocument[node]("virtual.node", 1).Shared()
	contents = durable.NewDocument[string]("virtual.file", 1).Shared()
	used     = durable.NewDocument[usage]("virtual.usage", 1).Shared()
)

// hash makes a key of a path of any length.
func hash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

func nodesIn(folder string) durable.Document[node] { return nodes.At(hash(folder) + "/") }

func nodeAt(name string) durable.Document[node] {
	return nodes.At(hash(path.Dir(name)) + "/" + hash(name))
}

// lookup finds a path. If it is missing, the error says whether a file is in its way.
func lookup(tx *durable.Tx, name string) (node, error) {
	if name == "." {
		return node{Folder: true}, nil
	}
	if found, ok := nodeAt(name).Get(tx); ok {
		return found, nil
	}
	parent, err := lookup(tx, path.Dir(name))
	if err == nil && !parent.Folder {
		return node{}, files.ErrNotFolder
	}
	return node{}, cmp.Or(err, fs.ErrNotExist)
}

// store applies a change, whose path is known to be a file or free, or changes nothing.
func store(tx *durable.Tx, c files.Change) error {
	if len(c.New) > maxFileBytes {
		return errors.New("is over this workspace's limit of 4 MiB for a file")
	}
	var missing []string
	for name := c.Path; name != "."; name = path.Dir(name) {
		if _, ok := nodeAt(name).Get(tx); ok {
			break
		}
		missing = append(missing, name)
	}
	total, _ := used.Get(tx)
	total = usage{total.Files + len(missing), total.Bytes + int64(len(c.New)-len(c.Old))}
	if total.Files > maxFiles || total.Bytes > maxTotalBytes {
		return errors.New("does not fit: this workspace holds at most 50,000 files and 512 MiB")
	}
	for _, name := range missing {
		nodeAt(name).Set(tx, node{Name: path.Base(name), Folder: name != c.Path})
	}
	contents.At(hash(c.Path)).Set(tx, c.New)
	used.Set(tx, total)
	return nil
}

// tree is the files as seen through some transaction, which it calls read with.
type tree func(read func(*durable.Tx)) error

func workspace(t tree) files.Workspace { return files.Workspace{FS: t, Roots: []string{Root}} }

func (t tree) Open(name string) (io.ReadCloser, error) {
	var content string
	var problem error
	err := t(func(tx *durable.Tx) {
		var ok bool
		if content, ok = contents.At(hash(name)).Get(tx); !ok {
			_, problem = lookup(tx, name)
			problem = cmp.Or(problem, files.ErrFolder)
		}
	})
	if err = cmp.Or(err, problem); err != nil {
		return nil, err
	}
	return io.NopCloser(strings.NewReader(content)), nil
}

func (t tree) Folder(name string) (files.Folder, error) {
	var found node
	var problem error
	err := t(func(tx *durable.Tx) { found, problem = lookup(tx, name) })
	if err = cmp.Or(err, problem); err != nil {
		return nil, err
	}
	if !found.Folder {
		return nil, files.ErrNotFolder
	}
	return folder{t, name}, nil
}

type folder struct {
	tree tree
	path string
}

func (f folder) Entries() (entries []files.Entry, err error) {
	err = f.tree(func(tx *durable.Tx) {
		entries = nil
		for _, item := range nodesIn(f.path).List(tx, durable.Page{}) {
			entry := files.Entry{Name: item.Value.Name}
			if item.Value.Folder {
				entry.Type = fs.ModeDir
			}
			entries = append(entries, entry)
		}
	})
	return entries, err
}

func (f folder) Open(name string) (io.ReadCloser, error) { return f.tree.Open(path.Join(f.path, name)) }

func (folder) Close() error { return nil }
