//go:build !wasip1

package journal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// A mark is kept for ever, so it is small: a hash of the nonce, then the mark in big-endian order.
// Its size divides a disk sector, so that it is never torn.
const (
	markKey  = 24
	markSize = 32
)

// Raise lifts a nonce's low-water mark to at least below, durably, and returns the mark. Raising
// it to zero sets its place aside, so that a release needs no free space on the disk.
func (j Journal) Raise(ctx context.Context, nonce string, below int64) (int64, error) {
	hash := sha256.Sum256([]byte(nonce))
	key := hash[:markKey:markKey]
	file, err := os.OpenFile(filepath.Join(j.Dir, "marks", fmt.Sprintf("%02x", key[0])), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	if err := await(ctx, file); err != nil {
		return 0, err
	}
	defer Release(file)
	marks, err := io.ReadAll(file)
	if err != nil {
		return 0, err
	}
	at, mark := 0, int64(-1)
	for ; at+markSize <= len(marks); at += markSize {
		if bytes.HasPrefix(marks[at:], key) {
			mark = int64(binary.BigEndian.Uint64(marks[at+markKey:]))
			break
		}
	}
	if below > mark {
		mark = below
		if _, err := file.WriteAt(binary.BigEndian.AppendUint64(key, uint64(mark)), int64(at)); err != nil {
			return 0, err
		}
	}
	if below == 0 {
		return mark, nil
	}
	// Also when nothing changed: whoever wrote this mark may have died before it was on disk.
	if err := file.Sync(); err != nil {
		return 0, err
	}
	return mark, j.sync("marks")
}
