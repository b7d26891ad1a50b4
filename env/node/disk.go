package node

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/perdure/perdure/internal/files"
)

const readSize = 256 << 10

// Port reaches the host's port "workspace", which docs/abi.md describes.
type Port func(ctx context.Context, payload []byte) ([]byte, error)

// message is the line of JSON that starts a call or its reply.
type message struct {
	Do      string  `json:"do,omitempty"`
	Path    string  `json:"path,omitempty"`
	Temp    string  `json:"temp,omitempty"`
	Mode    int     `json:"mode,omitempty"`
	Offset  int64   `json:"offset,omitempty"`
	Length  int     `json:"length,omitempty"`
	Entries []entry `json:"entries,omitempty"`
	Handle  string  `json:"handle,omitempty"`
	Command string  `json:"command,omitempty"`
	Exit    int     `json:"exit,omitempty"`
	// Error is a code such as ENOENT.
	Error string `json:"error,omitempty"`
}

type entry struct {
	Name string `json:"name"`
	Mode int    `json:"mode"`
}

func (p Port) call(ctx context.Context, m message, body []byte) (reply message, rest []byte, err error) {
	line, _ := json.Marshal(m) // strings and numbers
	answer, err := p(ctx, append(append(line, '\n'), body...))
	if err != nil {
		return reply, nil, err
	}
	line, rest, _ = bytes.Cut(answer, []byte("\n"))
	if err := json.Unmarshal(line, &reply); err != nil {
		return reply, nil, err
	}
	switch reply.Error {
	case "":
		return reply, rest, nil
	case "ENOENT":
		return reply, nil, fs.ErrNotExist
	case "ENOTDIR":
		return reply, nil, files.ErrNotFolder
	}
	return reply, nil, errors.New(string(rest))
}

// typeOf reads the type bits of a POSIX mode.
func typeOf(mode int) fs.FileMode {
	switch mode & 0o170000 {
	case 0o100000:
		return 0
	case 0o040000:
		return fs.ModeDir
	case 0o120000:
		return fs.ModeSymlink
	}
	return fs.ModeIrregular
}

// disk is the workspace as the file tools see it, for one operation.
type disk struct {
	ctx  context.Context
	port Port
	root string
}

// stat follows links, and refuses those that lead outside.
func (d disk) stat(name string) (message, error) {
	found, _, err := d.port.call(d.ctx, message{Do: "stat", Path: path.Join(d.root, name)}, nil)
	if err == nil && !strings.HasPrefix(found.Path+"/", strings.TrimSuffix(d.root, "/")+"/") {
		err = files.ErrOutside
	}
	return found, err
}

// target is stat for a file that may have to be made, with the folders above it. Its mode is then zero.
func (d disk) target(name string) (message, error) {
	found, err := d.stat(name)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		found, err = d.target(path.Dir(name))
		return message{Path: path.Join(found.Path, path.Base(name))}, err
	}
	return found, err
}

func (d disk) Open(name string) (io.ReadCloser, error) {
	found, err := d.stat(name)
	switch {
	case err != nil:
		return nil, err
	case typeOf(found.Mode).IsDir():
		return nil, files.ErrFolder
	case !typeOf(found.Mode).IsRegular():
		return nil, files.ErrSpecial
	}
	return &file{disk: d, path: found.Path}, nil
}

func (d disk) Folder(name string) (files.Folder, error) {
	found, err := d.stat(name)
	if err == nil && !typeOf(found.Mode).IsDir() {
		err = files.ErrNotFolder
	}
	return folder{d, name, found.Path}, err
}

type folder struct {
	disk       disk
	name, path string
}

func (f folder) Entries() ([]files.Entry, error) {
	found, _, err := f.disk.port.call(f.disk.ctx, message{Do: "list", Path: f.path}, nil)
	entries := make([]files.Entry, len(found.Entries))
	for i, e := range found.Entries {
		entries[i] = files.Entry{Name: e.Name, Type: typeOf(e.Mode)}
	}
	return entries, err
}

func (f folder) Open(name string) (io.ReadCloser, error) { return f.disk.Open(path.Join(f.name, name)) }

func (folder) Close() error { return nil }

// file holds nothing open in the host, so an instance that dies leaks nothing.
type file struct {
	disk   disk
	path   string
	offset int64
	unread []byte
	ended  bool
}

func (f *file) Read(p []byte) (n int, err error) {
	if len(f.unread) == 0 && !f.ended {
		if _, f.unread, err = f.disk.port.call(f.disk.ctx, message{Do: "read", Path: f.path, Offset: f.offset, Length: readSize}, nil); err != nil {
			return 0, err
		}
		f.offset, f.ended = f.offset+int64(len(f.unread)), len(f.unread) < readSize
	}
	if len(f.unread) == 0 {
		return 0, io.EOF
	}
	n = copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

func (*file) Close() error { return nil }
