package storagetest

import "github.com/perdure/perdure/storage"

func wakeFollowsCommits(t *trial) {
	o, reader := t.claim(t.open(), "first"), t.open()
	const far = storage.Wake(253402300799999) // the end of the year 9999
	for _, wake := range []storage.Wake{storage.Busy, storage.Busy, 1_800_000_000_123, storage.Never, far} {
		t.commit(o, storage.Batch{Wake: wake})
		t.headIs(reader, storage.Head{Epoch: o.epoch, Wake: wake})
	}
	t.release(o)
	head, err := reader.Claim(t.ctx, storage.Claim{Owner: "second"})
	t.gives(err, nil, "a claim after a release")
	t.expect(head == storage.Head{Epoch: o.epoch + 1, Wake: far}, "the claim gave %+v; want the next epoch and the same wake time", head)
	t.commit(owner{reader, head.Epoch}, storage.Batch{})
	t.headIs(reader, storage.Head{Epoch: head.Epoch})
}

func staleEpochIsFenced(t *trial) {
	old := t.claim(t.open(), "old")
	t.commit(old, storage.Batch{Puts: rowsOf("a", "1", "b", "1"), Wake: 7000})
	t.release(old)
	next := t.claim(t.open(), "next")
	for _, b := range []storage.Batch{
		{}, {Wake: 7000}, {Puts: rowsOf("a", "2")}, {Puts: rowsOf("c", "2", "a", "2", "b", "2"), Wake: storage.Busy},
		{Deletes: []string{"a"}}, {Clears: []storage.Range{everything}, Puts: rowsOf("c", "2")},
	} {
		t.gives(old.Commit(t.ctx, old.epoch, &b), storage.ErrFenced, "a stale commit")
		t.gives(next.Commit(t.ctx, next.epoch+1, &b), storage.ErrFenced, "a commit under an epoch to come")
	}
	t.contains(next, rowsOf("a", "1", "b", "1"))
	t.headIs(next, storage.Head{Epoch: next.epoch, Wake: 7000})
}

func oneOwner(t *trial) {
	first, other := t.claim(t.open(), "first"), t.open()
	refused := func() {
		if t.Exclusive {
			_, err := other.Claim(t.ctx, storage.Claim{Owner: "other"})
			t.gives(err, storage.ErrOwned, "a claim of an owned store")
		}
	}
	refused()
	t.commit(first, storage.Batch{Puts: rowsOf("a", "1")})
	again := t.claim(first.Store, "first")
	t.release(first) // a stale epoch lets nothing go
	refused()
	t.release(again)
	t.release(again)
	next := t.claim(other, "other")
	t.expect(next.epoch == 3, "the third claim has epoch %d", next.epoch)
	t.holds(next, "a", []byte("1"))
}

func renewIsConditional(t *trial) {
	s, renew := t.open(), storage.Claim{Owner: "first", Renew: true}
	_, err := s.Claim(t.ctx, renew)
	t.gives(err, storage.ErrFenced, "renewing what was never claimed")
	first := t.claim(s, "first")
	head, err := s.Claim(t.ctx, renew)
	t.gives(err, nil, "renewing")
	t.gives(s.Commit(t.ctx, first.epoch, &storage.Batch{Puts: rowsOf("late", "1")}), storage.ErrFenced, "a commit from before the renewal")
	t.release(owner{s, head.Epoch})
	second := t.claim(t.open(), "second")
	_, err = s.Claim(t.ctx, renew)
	t.gives(err, storage.ErrFenced, "renewing while another owns the store")
	t.release(second)
	_, err = s.Claim(t.ctx, renew)
	t.gives(err, storage.ErrFenced, "renewing after another has owned the store")
	t.headIs(s, storage.Head{Epoch: second.epoch})
	t.claim(t.open(), "third") // the refused renewals hold nothing
}

func inbox(t *trial) {
	poster := t.open()
	t.gives(poster.Post(t.ctx, "a", []byte("first")), nil, "a post to a new store")
	t.gives(poster.Post(t.ctx, "a", []byte("second")), nil, "the same post again")
	t.headIs(poster, storage.Head{Wake: storage.Busy})
	o := t.claim(t.open(), "owner")
	t.gives(poster.Post(t.ctx, "b", []byte("other")), nil, "a post to an owned store")
	t.contains(o, rowsOf(storage.Inbox+"a", "first", storage.Inbox+"b", "other"))

	t.commit(o, storage.Batch{Deletes: []string{storage.Inbox + "a"}, Wake: 9000})
	t.headIs(poster, storage.Head{Epoch: o.epoch, Wake: storage.Busy})
	t.gives(o.Release(t.ctx, o.epoch), storage.ErrInboxPending, "letting go of a waiting message")
	t.gives(o.Release(t.ctx, o.epoch+1), nil, "a release under another epoch")
	if t.Exclusive {
		_, err := poster.Claim(t.ctx, storage.Claim{Owner: "poster"})
		t.gives(err, storage.ErrOwned, "a claim after a refused release")
	}
	t.commit(o, storage.Batch{Clears: []storage.Range{storage.Prefix(storage.Inbox)}, Wake: 9000})
	t.headIs(poster, storage.Head{Epoch: o.epoch, Wake: 9000})
	t.release(o)
}
