package durable

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/perdure/perdure/storage"
)

func TestClearsCoverExactlyTheirRangesInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var c changes
		var given []storage.Range
		for range rapid.IntRange(1, 12).Draw(t, "clears") {
			start := rapid.Int32Range('a', 'z').Draw(t, "start")
			r := storage.Range{Start: string(start), End: string(start + rapid.Int32Range(1, 4).Draw(t, "width"))}
			c.clear(r)
			given = append(given, r)
		}
		for key := 'a'; key <= '~'; key++ {
			want := slices.ContainsFunc(given, func(r storage.Range) bool { return r.Contains(string(key)) })
			require.Equal(t, want, c.cleared(string(key)), string(key))
		}
	})
}
