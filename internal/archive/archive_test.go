package archive_test

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/archive"
	"github.com/perdure/perdure/storage"
)

func write(t testing.TB, move string, rows ...storage.Row) []byte {
	var b bytes.Buffer
	w := archive.NewWriter(&b, move)
	for _, row := range rows {
		require.NoError(t, w.Write(row))
	}
	require.NoError(t, w.Close())
	return b.Bytes()
}

func read(data []byte) (move string, rows []storage.Row, err error) {
	r, err := archive.NewReader(bytes.NewReader(data))
	for err == nil {
		var row storage.Row
		if row, err = r.Next(); err == nil {
			rows = append(rows, row)
		} else if err == io.EOF {
			return r.Move, rows, nil
		}
	}
	return "", nil, err
}

// The checksum is from sha256sum, on the lines before it.
func TestTheFormatIsAsDocumented(t *testing.T) {
	const want = "perdure-archive 1 m1\ndoc//a/ 14\n{\"v\":1,\"d\":42}\n~end a1a850874265e4ad5201c157bc93349ca06c730b3dff3c3fc4f652f2671ca8a9\n"
	require.Equal(t, want, string(write(t, "m1", storage.Row{Key: "doc//a/", Value: []byte(`{"v":1,"d":42}`)})))
}

func TestAnyTextReadsBackTheSame(t *testing.T) {
	rows := []storage.Row{
		{Key: "a", Value: []byte("\ufeff\r\n~end 0\n")},
		{Key: "b", Value: []byte(strings.Repeat("€", 2*storage.PageBytes))},
	}
	_, got, err := read(write(t, "", rows...))
	require.NoError(t, err)
	require.Equal(t, rows, got)
}

func TestRowsThatNoStoreWouldTakeAreRefused(t *testing.T) {
	one := []byte("1")
	for _, rows := range [][]storage.Row{
		{{Key: "b", Value: one}, {Key: "a", Value: one}}, {{Key: "a", Value: one}, {Key: "a", Value: one}},
		{{Key: "~p", Value: one}}, {{Key: "é", Value: one}}, {{Key: strings.Repeat("k", storage.MaxKey+1), Value: one}},
		{{Key: "a"}}, {{Key: "a", Value: []byte{0}}}, {{Key: "a", Value: []byte{0xff}}},
	} {
		_, _, err := read(write(t, "", rows...))
		require.ErrorIs(t, err, archive.ErrBad)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(write(f, ""))
	f.Add(write(f, "m", storage.Row{Key: "a", Value: []byte("1")}, storage.Row{Key: "b", Value: []byte("é\n")}))
	f.Add([]byte("perdure-archive 1\na 268435456\nx"))
	f.Add([]byte("perdure-archive\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		move, rows, err := read(data)
		if err != nil {
			require.ErrorIs(t, err, archive.ErrBad)
			return
		}
		require.Equal(t, data, write(t, move, rows...))
	})
}
