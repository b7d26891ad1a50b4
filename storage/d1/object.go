package d1

import (
	"context"

	"github.com/perdure/perdure/storage"
)

// Object returns the store of a Durable Object, whose database holds one space. Cloudflare runs
// one instance of an object at a time, so there is no lease: a claim always succeeds, and fences
// whatever ran before it.
func Object(exec Executor) storage.Store { return object{newTable(exec, "", billed)} }

type object struct{ *table }

func (o object) Claim(ctx context.Context, c storage.Claim) (storage.Head, error) {
	if err := o.lock(ctx); err != nil {
		return storage.Head{}, err
	}
	defer o.unlock()
	return o.claim(ctx, c, 0, 0)
}

func (o object) Commit(ctx context.Context, epoch storage.Epoch, b *storage.Batch) error {
	if err := o.lock(ctx); err != nil {
		return err
	}
	defer o.unlock()
	_, err := o.commit(ctx, epoch, b)
	return err
}

func (o object) Post(ctx context.Context, key string, value []byte) error {
	return o.post(ctx, key, value)
}

func (o object) Release(ctx context.Context, epoch storage.Epoch) error {
	h, err := o.readHead(ctx)
	if err == nil && h.holdsBack(epoch) {
		return storage.ErrInboxPending
	}
	return err
}

// holdsBack reports whether the inbox keeps the owner of epoch from letting go.
func (h head) holdsBack(epoch storage.Epoch) bool { return h.inbox && epoch != 0 && h.Epoch == epoch }
