package abi_test

import (
	"encoding/hex"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/host/abi"
)

var fields = map[string]string{"a": "é"}

// The bytes are written out, because hosts in other languages depend on each one.
var samples = []struct {
	frame abi.Frame
	hex   string
}{
	{abi.Frame{Kind: abi.Start, Name: "h", URL: "s", Fields: fields}, "01" + "00000000" + "19000000" + "0100000068" + "0100000073" + "01000000" + "0100000061" + "02000000c3a9"},
	{abi.Frame{Kind: abi.Request, ID: 3, Number: 1, Name: "M", URL: "u", Fields: map[string]string{}, Bytes: []byte("b")}, "02" + "03000000" + "13000000" + "01000000" + "010000004d" + "0100000075" + "00000000" + "62"},
	{abi.Frame{Kind: abi.Response, ID: 2, Number: 404, Fields: map[string]string{}}, "03" + "02000000" + "08000000" + "94010000" + "00000000"},
	{abi.Frame{Kind: abi.Data, ID: 2, Bytes: []byte("b")}, "04" + "02000000" + "01000000" + "62"},
	{abi.Frame{Kind: abi.End, ID: 1<<32 - 1}, "05" + "ffffffff" + "00000000"},
	{abi.Frame{Kind: abi.Credit, ID: 2, Number: abi.Window}, "06" + "02000000" + "04000000" + "00000400"},
	{abi.Frame{Kind: abi.Abort, ID: 2, Bytes: []byte("b")}, "07" + "02000000" + "01000000" + "62"},
	{abi.Frame{Kind: abi.Call, ID: 4, Name: "p", Bytes: []byte("b")}, "08" + "04000000" + "06000000" + "0100000070" + "62"},
	{abi.Frame{Kind: abi.Reply, ID: 3, Bytes: []byte("b")}, "09" + "03000000" + "01000000" + "62"},
	{abi.Frame{Kind: abi.Suspend, ID: 2, Number: 5, Fields: map[string]string{}}, "0a" + "02000000" + "08000000" + "05000000" + "00000000"},
}

func TestFramesHaveTheDocumentedBytes(t *testing.T) {
	for _, sample := range samples {
		encoded := sample.frame.Append(nil)
		require.Equal(t, sample.hex, hex.EncodeToString(encoded))
		decoded, rest, err := abi.Next(append(encoded, "next"...))
		require.NoError(t, err)
		require.Equal(t, sample.frame, decoded)
		require.Equal(t, "next", string(rest))
		for cut := range len(encoded) {
			_, _, err := abi.Next(encoded[:cut])
			require.ErrorIs(t, err, abi.ErrMalformed)
		}
	}
}

func TestMalformedFramesAreRefused(t *testing.T) {
	for name, frame := range map[string]string{
		"kind zero":             "00" + "02000000" + "00000000",
		"a later kind":          "0b" + "02000000" + "00000000",
		"bytes left over":       "05" + "02000000" + "01000000" + "00",
		"four billion fields":   "03" + "02000000" + "08000000" + "c8000000" + "ffffffff",
		"text beyond its frame": "08" + "02000000" + "04000000" + "01000000" + "70",
	} {
		b, err := hex.DecodeString(frame)
		require.NoError(t, err)
		_, _, err = abi.Next(b)
		require.ErrorIs(t, err, abi.ErrMalformed, name)
	}
}

func TestAnotherVersionIsRefusedByName(t *testing.T) {
	require.NoError(t, abi.Check([]string{"memory", "perdure_abi_1"}))
	require.ErrorContains(t, abi.Check([]string{"perdure_abi_12"}), `speaks Perdure ABI "12" and this host speaks ABI 1`)
	require.ErrorContains(t, abi.Check([]string{"_start"}), "not a Perdure agent")
}

func FuzzNext(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample.frame.Append(nil))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		frame, rest, err := abi.Next(b)
		if err != nil {
			require.ErrorIs(t, err, abi.ErrMalformed)
			return
		}
		encoded := frame.Append(nil)
		require.LessOrEqual(t, len(encoded), len(b)-len(rest))
		again, _, err := abi.Next(encoded)
		require.NoError(t, err)
		require.Equal(t, frame, again)
	})
}
