package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// MaxSplitValue is the longest value that a store wrapped by [Split] takes.
const MaxSplitValue = 256 << 20

// Split lifts the limit on a value from [MaxValue] to [MaxSplitValue]. A longer value is stored in
// pieces, in the same atomic batch, and reads back identical.
//
// While a store holds no such value, the wrapper adds no row and changes no batch; its whole cost
// is one empty scan for each claim after the first.
func Split(s Store) Store {
	if _, already := s.(*splitter); already {
		return s
	}
	return &splitter{Store: s, committing: make(chan struct{}, 1), split: map[string]bool{}, posted: map[string]string{}}
}

type splitter struct {
	Store

	// committing is held during a commit, and guards epoch and split.
	committing chan struct{}
	epoch      Epoch
	// split holds every key that may have pieces, as of epoch. A commit of unknown outcome only adds.
	split map[string]bool

	mu sync.Mutex
	// posted holds the piece prefix of each split inbox value that this handle has read.
	posted map[string]string
}

func (s *splitter) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := s.Store.Get(ctx, key)
	if err != nil || !isStub(value) {
		return value, err
	}
	return s.join(ctx, key, value)
}

func (s *splitter) Scan(ctx context.Context, scan Scan) ([]Row, bool, error) {
	scan.End = min(scan.End, reserved)
	for {
		rows, more, err := s.Store.Scan(ctx, scan)
		if err != nil || len(rows) == 0 {
			return nil, false, err
		}
		scan = scan.After(rows[len(rows)-1].Key)
		whole, size := rows[:0], 0
		for _, row := range rows {
			if strings.HasPrefix(row.Key, postedPieces) {
				continue
			}
			if isStub(row.Value) {
				if size >= PageBytes {
					return whole, true, nil
				}
				if row.Value, err = s.join(ctx, row.Key, row.Value); err != nil {
					return nil, false, err
				}
			}
			if row.Value != nil { // nil if it was deleted while its pieces were being read
				whole, size = append(whole, row), size+len(row.Value)
			}
		}
		if len(whole) > 0 || !more {
			return whole, more, nil
		}
	}
}

func (s *splitter) Commit(ctx context.Context, epoch Epoch, b *Batch) error {
	select {
	case s.committing <- struct{}{}:
		defer func() { <-s.committing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if err := s.loadDirectory(ctx, epoch); err != nil {
		return err
	}
	out := *b
	out.Clears, out.Deletes = slices.Clip(b.Clears), slices.Clip(b.Deletes)
	for i, r := range b.Clears {
		if r.End > reserved {
			out.Clears = slices.Clone(out.Clears)
			out.Clears[i].End = reserved
		}
	}
	replaced := touched(b, s.split)
	for _, key := range replaced {
		out.Clears = append(out.Clears, Prefix(piecesOf(key)), Range{directory + key, directory + key + " "})
	}
	added, err := s.cutPuts(&out)
	if err != nil {
		return err
	}
	consumed, err := s.clearPosted(ctx, b, &out)
	if err != nil {
		return err
	}
	for _, key := range added {
		s.split[key] = true
	}
	if err := s.Store.Commit(ctx, epoch, &out); err != nil {
		return err
	}
	for _, key := range replaced {
		s.split[key] = slices.Contains(added, key)
		if !s.split[key] {
			delete(s.split, key)
		}
	}
	s.forgetPosted(consumed)
	return nil
}

// loadDirectory learns which keys earlier owners split.
func (s *splitter) loadDirectory(ctx context.Context, epoch Epoch) error {
	if epoch == s.epoch || epoch <= 1 {
		return nil
	}
	for row, err := range All(ctx, s.Store, Scan{Range: Prefix(directory)}) {
		if err != nil {
			return err
		}
		s.split[row.Key[len(directory):]] = true
	}
	s.epoch = epoch
	return nil
}

// cutPuts replaces the long values of b with stubs and pieces, and returns their keys.
func (s *splitter) cutPuts(b *Batch) (keys []string, err error) {
	for i, row := range b.Puts {
		if err := checkKey(row.Key); err != nil {
			return nil, err
		}
		if !needsSplit(row.Value) {
			continue
		}
		stub, pieces, err := cut(row, piecesOf(row.Key), pieceSize)
		if err != nil {
			return nil, err
		}
		if keys == nil {
			b.Puts = slices.Clone(b.Puts)
		}
		b.Puts[i].Value = stub
		b.Puts = append(append(b.Puts, pieces...), Row{directory + row.Key, []byte("1")})
		keys = append(keys, row.Key)
	}
	return keys, nil
}

// checkKey keeps callers' keys apart from those of pieces.
func checkKey(key string) error {
	if len(key) > MaxKey || strings.ContainsAny(key, " ~") {
		return fmt.Errorf("%w: key %.80q is over %d bytes or holds a space or '~'", ErrInvalid, key, MaxKey)
	}
	return nil
}

// touched returns the keys of the map that b overwrites or removes.
func touched[V any](b *Batch, keys map[string]V) (hit []string) {
	if len(keys) == 0 {
		return nil
	}
	note := func(key string) {
		if _, ok := keys[key]; ok {
			hit = append(hit, key)
		}
	}
	for _, key := range b.Deletes {
		note(key)
	}
	for _, row := range b.Puts {
		note(row.Key)
	}
	for _, r := range b.Clears {
		for key := range keys {
			if r.Contains(key) {
				hit = append(hit, key)
			}
		}
	}
	slices.Sort(hit)
	return slices.Compact(hit)
}
