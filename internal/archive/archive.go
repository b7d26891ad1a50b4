// Package archive reads and writes the stream that carries a space's rows between stores:
//
//	perdure-archive FORMAT[ MOVE]\n
//	KEY LENGTH\nVALUE\n             for each row, in order of key
//	~end SHA256\n                   of every byte before this line
package archive

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/perdure/perdure/storage"
)

const (
	magic = "perdure-archive "
	// endMark cannot be a key, since no key holds a '~'.
	endMark = "~end "
	// bufferBytes is also the longest line, and the most that one write hands on.
	bufferBytes = 64 << 10
)

// ErrBad means that a stream is not a whole, unchanged archive.
var ErrBad = errors.New("bad archive")

// Writer writes an archive. After an error it writes nothing more.
type Writer struct {
	out *bufio.Writer
	sum hash.Hash
}

// NewWriter starts an archive. The id of a move is empty in a plain copy.
func NewWriter(w io.Writer, move string) *Writer {
	a := &Writer{sum: sha256.New()}
	a.out = bufio.NewWriterSize(io.MultiWriter(w, a.sum), bufferBytes)
	_, _ = a.out.WriteString(strings.TrimSpace(magic+strconv.Itoa(storage.Format)+" "+move) + "\n") // it fits the buffer
	return a
}

// Write adds a row, whose key must follow the one before.
func (a *Writer) Write(row storage.Row) error {
	// The buffer keeps its first error, so the last write reports for all.
	_, _ = a.out.WriteString(row.Key + " " + strconv.Itoa(len(row.Value)) + "\n")
	for rest := row.Value; len(rest) > 0; {
		n := min(len(rest), bufferBytes)
		_, _ = a.out.Write(rest[:n])
		rest = rest[n:]
	}
	return a.out.WriteByte('\n')
}

// Close ends the archive. Without it, a reader finds the archive cut off.
func (a *Writer) Close() error {
	if err := a.out.Flush(); err != nil {
		return err
	}
	_, _ = fmt.Fprintf(a.out, "%s%x\n", endMark, a.sum.Sum(nil)) // Flush reports any error
	return a.out.Flush()
}

// Reader reads an archive. Its rows can be trusted only once [Reader.Next] has returned [io.EOF].
type Reader struct {
	// Move is the id of the move that the source was frozen for, if any.
	Move string

	in     *bufio.Reader
	sum    hash.Hash
	offset int64
	last   string
}

// NewReader reads the first line of an archive.
func NewReader(r io.Reader) (*Reader, error) {
	a := &Reader{in: bufio.NewReaderSize(r, bufferBytes), sum: sha256.New()}
	if start, _ := a.in.Peek(len(magic)); !strings.HasPrefix(magic, string(start)) { // line meets the same error
		return nil, fmt.Errorf("%w: it does not start with %q", ErrBad, magic)
	}
	line, err := a.line()
	if err != nil {
		return nil, err
	}
	a.count(line)
	version, move, _ := strings.Cut(string(line[len(magic):len(line)-1]), " ")
	switch format, err := strconv.Atoi(version); {
	case strings.HasSuffix(version+move, "\r"):
		return nil, fmt.Errorf("%w: its line ends were changed; copy it as a binary file", ErrBad)
	case err != nil || format < 1:
		return nil, a.damaged("the format is %.20q", version)
	case format > storage.Format:
		return nil, fmt.Errorf("%w: %w: it has format %d, and this one reads up to %d", ErrBad, storage.ErrNewerFormat, format, storage.Format)
	}
	a.Move = move
	return a, nil
}

func (a *Reader) count(b []byte) {
	a.sum.Write(b)
	a.offset += int64(len(b))
}

func (a *Reader) damaged(format string, args ...any) error {
	return fmt.Errorf("%w: it is damaged near byte %d: %s", ErrBad, a.offset, fmt.Sprintf(format, args...))
}

func (a *Reader) broken(err error, read int) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut off after %d bytes", ErrBad, a.offset+int64(read))
	}
	return fmt.Errorf("the archive could not be read after %d bytes: %w", a.offset+int64(read), err)
}

func (a *Reader) line() ([]byte, error) {
	line, err := a.in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		return nil, a.damaged("a line has no end")
	} else if err != nil {
		return nil, a.broken(err, len(line))
	}
	return line, nil
}

// Next returns the next row, or [io.EOF] once the checksum has matched.
func (a *Reader) Next() (storage.Row, error) {
	line, err := a.line()
	if err != nil {
		return storage.Row{}, err
	}
	text := string(line[:len(line)-1])
	if sum, ok := strings.CutPrefix(text, endMark); ok {
		return storage.Row{}, a.end(sum)
	}
	key, length, _ := strings.Cut(text, " ")
	size, err := strconv.Atoi(length)
	switch {
	case err != nil || size < 1 || size > storage.MaxSplitValue:
		return storage.Row{}, a.damaged("%.60q is not a key and a length", text)
	case key <= a.last || len(key) > storage.MaxKey || strings.ContainsFunc(key, func(r rune) bool { return r < '!' || r > '}' }):
		return storage.Row{}, a.damaged("the key %.60q is malformed or out of order", key)
	}
	a.count(line)
	value, err := a.read(size + 1)
	if err != nil {
		return storage.Row{}, err
	}
	if value[size] != '\n' || !utf8.Valid(value) || bytes.IndexByte(value, 0) >= 0 {
		return storage.Row{}, a.damaged("the value of %.60q is not %d bytes of text", key, size)
	}
	a.count(value)
	a.last = key
	return storage.Row{Key: key, Value: value[:size]}, nil
}

// read makes room only as the bytes come, so that a wrong length costs no memory.
func (a *Reader) read(size int) ([]byte, error) {
	var value []byte
	for len(value) < size {
		have := len(value)
		grown := make([]byte, min(size, max(4*have, storage.PageBytes)))
		copy(grown, value)
		value = grown
		if n, err := io.ReadFull(a.in, value[have:]); err != nil {
			return nil, a.broken(err, have+n)
		}
	}
	return value, nil
}

func (a *Reader) end(sum string) error {
	if sum != fmt.Sprintf("%x", a.sum.Sum(nil)) {
		return fmt.Errorf("%w: it is damaged: its content does not match its checksum", ErrBad)
	}
	switch _, err := a.in.ReadByte(); {
	case err == nil:
		return a.damaged("something follows its last line")
	case !errors.Is(err, io.EOF):
		return a.broken(err, 0)
	}
	return io.EOF
}
