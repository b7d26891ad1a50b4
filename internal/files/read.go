package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/internal/excerpt"
)

const (
	defaultLines = 2000
	maxReadLine  = 8 << 10 // bytes shown of one line
	maxRaw       = 1 << 20
	// maxImage keeps an image, once in base64, within the 5 MB that providers accept.
	maxImage = 3_750_000
)

func (w Workspace) read(ctx context.Context, path string, a env.Read) (env.Result, error) {
	file, err := w.FS.Open(path)
	if err != nil {
		return env.Result{}, err
	}
	defer func() { _ = file.Close() }()
	reader := bufio.NewReaderSize(file, 32<<10)
	head, err := reader.Peek(sniffBytes)
	if err != nil && err != io.EOF {
		return env.Result{}, err
	}
	if mediaType := imageType(head); mediaType != "" {
		return readImage(reader, path, mediaType)
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return env.Result{}, errors.New("is not UTF-8 text or a PNG, JPEG, GIF or WebP image")
	}
	if bytes.HasPrefix(head, []byte(byteOrder)) {
		_, _ = reader.Discard(len(byteOrder)) // already buffered
	}
	return readLines(ctx, reader, max(a.Offset, 1), bounded(a.Limit, defaultLines, maxText))
}

func readLines(ctx context.Context, reader *bufio.Reader, first, limit int) (env.Result, error) {
	var out page
	var line []byte
	for number := 1; ; number++ {
		var length int
		var err error
		line, length, err = nextLine(ctx, reader, line[:0])
		switch {
		case err == io.EOF && number <= first && first > 1:
			return env.Result{}, fmt.Errorf("has only %d lines, so offset %d is past its end", number-1, first)
		case err == io.EOF:
			return out.result("[the file is empty]"), nil
		case err != nil:
			return env.Result{}, err
		case number < first:
			continue
		}
		shown := excerpt.Cut(line, maxReadLine)
		text := fmt.Sprintf("%d\t%s", number, shown)
		if length > len(shown) {
			text += fmt.Sprintf(" [%d more bytes of this line left out]", length-len(shown))
			out.truncated = true
		}
		if number-first >= limit || !out.add(text) {
			out.leftOut("lines %d to %d shown; more follow: read on with offset %d", first, number-1, number)
			return out.result(""), nil
		}
	}
}

// nextLine appends to start as much of a line as could be shown, and returns the line's length.
func nextLine(ctx context.Context, reader *bufio.Reader, start []byte) ([]byte, int, error) {
	for length := 0; ctx.Err() == nil; {
		piece, more, err := reader.ReadLine()
		if err != nil && (err != io.EOF || length == 0) {
			return nil, 0, err
		}
		length += len(piece)
		start = append(start, piece[:min(len(piece), maxReadLine+1-len(start))]...)
		if !more {
			return start, length, nil
		}
	}
	return nil, 0, ctx.Err()
}

func imageType(head []byte) string {
	has := func(at int, magic string) bool {
		return len(head) >= at && bytes.HasPrefix(head[at:], []byte(magic))
	}
	switch {
	case has(0, "\x89PNG\r\n\x1a\n"):
		return "image/png"
	case has(0, "\xff\xd8\xff"):
		return "image/jpeg"
	case (has(0, "GIF87a") || has(0, "GIF89a")) && bytes.IndexByte(head, 0) >= 0:
		return "image/gif"
	case has(0, "RIFF") && has(8, "WEBPVP8"):
		return "image/webp"
	}
	return ""
}

func readImage(reader io.Reader, path, mediaType string) (env.Result, error) {
	data, err := io.ReadAll(io.LimitReader(reader, maxImage+1))
	if err != nil {
		return env.Result{}, err
	}
	if len(data) > maxImage {
		return env.Result{}, fmt.Errorf("is an image of more than %d bytes; make a smaller copy", maxImage)
	}
	text := fmt.Sprintf("%s: %s, %d bytes", valid(path), mediaType, len(data))
	return env.Result{Text: text, Image: data, MediaType: mediaType}, nil
}

func (w Workspace) raw(path string, a env.Raw) (env.Result, error) {
	limit := bounded(a.MaxBytes, maxRaw, maxRaw)
	data, err := w.load(path, limit+1)
	if err != nil {
		return env.Result{}, err
	}
	text := valid(data)
	return env.Result{Text: excerpt.Cut(text, limit), Truncated: max(len(data), len(text)) > limit}, nil
}

// load returns up to limit bytes of a file.
func (w Workspace) load(path string, limit int) (string, error) {
	file, err := w.FS.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)))
	return string(data), err
}
