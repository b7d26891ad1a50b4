package storage

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A split value is stored as a stub under its own key, "\x01SIZE CRC32 PREFIX", and as pieces under
// PREFIX and a number. A row in the directory tells later owners that the key has pieces to remove.
const (
	stubMark  = 1
	reserved  = "~"
	directory = reserved + "d"

	// pieceSize is well below MaxValue because SQLite reads a whole row to compare its key, so long
	// rows slow down the search for their neighbours.
	pieceSize = 64 << 10

	// maxTornReads bounds how often a reader starts again because the owner replaced the value.
	maxTornReads = 16
)

// piecesOf ends in a space, which no key holds, so the pieces of one key never mix with another's.
func piecesOf(key string) string { return reserved + "p" + key + " " }

func isStub(value []byte) bool { return len(value) > 0 && value[0] == stubMark }

// needsSplit includes a short value that looks like a stub, so that any value reads back the same.
func needsSplit(value []byte) bool { return len(value) > MaxValue || isStub(value) }

func cut(row Row, prefix string, size int) (stub []byte, pieces []Row, err error) {
	if len(row.Value) > MaxSplitValue {
		return nil, nil, fmt.Errorf("%w: the value of %q has %d bytes; the limit is %d", ErrInvalid, row.Key, len(row.Value), MaxSplitValue)
	}
	if !utf8.Valid(row.Value) {
		return nil, nil, fmt.Errorf("%w: the value of %q is not UTF-8", ErrInvalid, row.Key)
	}
	for rest := row.Value; len(rest) > 0; {
		n := min(len(rest), size)
		for n < len(rest) && !utf8.RuneStart(rest[n]) {
			n--
		}
		pieces = append(pieces, Row{fmt.Sprintf("%s%04d", prefix, len(pieces)), rest[:n]})
		rest = rest[n:]
	}
	return fmt.Appendf([]byte{stubMark}, "%d %d %s", len(row.Value), crc32.ChecksumIEEE(row.Value), prefix), pieces, nil
}

type stub struct {
	size   int
	sum    uint32
	prefix string
}

func parseStub(value []byte) (stub, bool) {
	fields := strings.SplitN(string(value[1:]), " ", 3)
	if len(fields) != 3 {
		return stub{}, false
	}
	size, sizeErr := strconv.ParseUint(fields[0], 10, 31)
	sum, sumErr := strconv.ParseUint(fields[1], 10, 32)
	inPlace := strings.HasPrefix(fields[2], reserved) || strings.HasPrefix(fields[2], postedPieces)
	return stub{int(size), uint32(sum), fields[2]}, sizeErr == nil && sumErr == nil && size <= MaxSplitValue && inPlace
}

// join reads the value behind a stub. The owner may replace it between two reads, which the
// checksum shows; the value is damaged only if the same stub fails twice.
func (s *splitter) join(ctx context.Context, key string, value []byte) ([]byte, error) {
	var failed []byte
	for range maxTornReads {
		st, ok := parseStub(value)
		if !ok {
			return nil, fmt.Errorf("%w: the stub of %q cannot be read", ErrDamaged, key)
		}
		whole, err := s.readPieces(ctx, st)
		if err != nil {
			return nil, err
		}
		if len(whole) == st.size && crc32.ChecksumIEEE(whole) == st.sum {
			s.notePosted(key, st.prefix)
			return whole, nil
		}
		if bytes.Equal(value, failed) {
			return nil, fmt.Errorf("%w: the pieces of %q do not match their checksum", ErrDamaged, key)
		}
		failed = value
		if value, err = s.Store.Get(ctx, key); err != nil || !isStub(value) {
			return value, err
		}
	}
	return nil, fmt.Errorf("the value of %q changed during each of %d reads", key, maxTornReads)
}

func (s *splitter) readPieces(ctx context.Context, st stub) ([]byte, error) {
	whole := make([]byte, 0, st.size)
	for piece, err := range All(ctx, s.Store, Scan{Range: Prefix(st.prefix)}) {
		if err != nil {
			return nil, err
		}
		if len(whole)+len(piece.Value) > st.size {
			return nil, nil
		}
		whole = append(whole, piece.Value...)
	}
	return whole, nil
}
