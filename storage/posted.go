package storage

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// Post writes one row at a time and only under [Inbox], so a long inbox value goes in as its pieces
// first and its stub last. The pieces sit just past the end of Prefix(Inbox), under the time and a
// random number, where they do not count as pending and no two posts share any.
const (
	postedPieces = Inbox + reserved
	// maxPostTime bounds the posting of one value, so that older pieces with no stub are rubbish.
	maxPostTime = 10 * time.Minute
)

func postedAt(t time.Time) string { return fmt.Sprintf("%s%012x", postedPieces, t.UnixMilli()) }

func (s *splitter) Post(ctx context.Context, key string, value []byte) error {
	if err := checkKey(Inbox + key); err != nil {
		return err
	}
	if !needsSplit(value) {
		return s.Store.Post(ctx, key, value)
	}
	if present, err := s.Store.Get(ctx, Inbox+key); err != nil || present != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, maxPostTime)
	defer cancel()
	// These pieces are as long as can be, since each is a query and none stays for long.
	stub, pieces, err := cut(Row{Inbox + key, value}, fmt.Sprintf("%s%016x ", postedAt(time.Now()), rand.Uint64()), MaxValue)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		if err := s.Store.Post(ctx, piece.Key[len(Inbox):], piece.Value); err != nil {
			return err
		}
	}
	return s.Store.Post(ctx, key, stub)
}

func (s *splitter) notePosted(key, prefix string) {
	if strings.HasPrefix(prefix, postedPieces) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.posted[key] = prefix
	}
}

func (s *splitter) forgetPosted(keys []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		delete(s.posted, key)
	}
}

// clearPosted adds to out the removal of the pieces of the inbox values that b consumes, and returns
// their keys. A batch that scrubs also takes the pieces that interrupted posts left behind.
func (s *splitter) clearPosted(ctx context.Context, b, out *Batch) ([]string, error) {
	s.mu.Lock()
	consumed := touched(b, s.posted)
	for _, key := range consumed {
		out.Clears = append(out.Clears, Prefix(s.posted[key]))
	}
	s.mu.Unlock()
	if !b.Scrub {
		return consumed, nil
	}
	abandoned := Range{postedPieces, postedAt(time.Now().Add(-2 * maxPostTime))}
	// Stubs sort before pieces, so a piece comes first only if no stub needs any.
	first, _, err := s.Store.Scan(ctx, Scan{Range: Range{Inbox, abandoned.End}, Limit: 1})
	if len(first) > 0 && abandoned.Contains(first[0].Key) {
		out.Clears = append(out.Clears, abandoned)
	}
	return consumed, err
}
