package storagetest

import (
	"context"

	"github.com/perdure/perdure/storage"
)

// intact ends every case. A new handle must find each row valid and in order, and each split value
// whole. A back end with a check of its own, such as SQLite's of its file, must pass that too.
func (t *trial) intact() {
	t.where = "in the closing check, "
	s, last := t.open(), ""
	for row, err := range storage.All(t.ctx, s, storage.Scan{Range: everything}) {
		t.gives(err, nil, "a scan")
		t.gives(row.Check(), nil, "a stored row")
		t.expect(row.Key > last, "%.60q comes after %.60q", row.Key, last)
		last = row.Key
	}
	if t.splits {
		for _, err := range storage.All(t.ctx, storage.Split(s), storage.Scan{Range: everything}) {
			t.gives(err, nil, "joining the split values")
		}
	}
	if own, ok := s.(interface{ Check(context.Context) error }); ok {
		t.gives(own.Check(t.ctx), nil, "the back end's own check")
	}
}
