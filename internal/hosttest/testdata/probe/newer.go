//go:build wasip1

package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/indexeddb"
)

// refuseNewer marks the space's IndexedDB database as a later release would, and tries each way in.
func (p *probe) refuseNewer(ctx context.Context) error {
	const modeRead, modeStrict, opPut = 0, 1, 5
	mark := abi.AppendText(abi.AppendText([]byte{modeStrict, opPut}, "\x01format"), strconv.Itoa(storage.Format+1))
	if _, err := p.guest.Call(ctx, abi.PortIndexedDB, mark); err != nil {
		return err
	}
	store := indexeddb.New(func(ctx context.Context, payload []byte) ([]byte, error) {
		if payload[0] != modeRead {
			return nil, errors.New("the store began to write")
		}
		return p.guest.Call(ctx, abi.PortIndexedDB, payload)
	}, indexeddb.Options{})
	_, head := store.Head(ctx)
	_, claim := store.Claim(ctx, storage.Claim{Owner: "old"})
	for _, err := range []error{head, claim, store.Post(ctx, "key", []byte("value"))} {
		if !errors.Is(err, storage.ErrNewerFormat) {
			return fmt.Errorf("a newer store was not refused as such: %w", err)
		}
	}
	return nil
}
