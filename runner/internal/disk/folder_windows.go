package disk

import (
	"io"
	"io/fs"
	"os"

	"github.com/perdure/perdure/internal/files"
)

const (
	openWithoutWaiting = 0
	openFolderOnly     = 0
)

// Folder opens a folder.
func (d Disk) Folder(name string) (files.Folder, error) {
	if info, err := d.Stat(name); err == nil && !info.IsDir() {
		return nil, files.ErrNotFolder
	}
	root, err := d.OpenRoot(name)
	if err != nil {
		return nil, explain(err)
	}
	return folder{Disk{root}}, nil
}

type folder struct{ disk Disk }

func (f folder) Entries() ([]files.Entry, error) {
	file, err := f.disk.Root.Open(".")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return entries(file)
}

func (f folder) Open(name string) (io.ReadCloser, error) { return f.disk.Open(name) }

func (f folder) Close() error { return f.disk.Close() }

func keepOwner(*os.File, fs.FileInfo) {}
