package excerpt

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnExcerptAccountsForEveryByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		whole := strings.Repeat("x", rapid.IntRange(0, 5).Draw(t, "shift")) + strings.Repeat("é€😀", rapid.OneOf(
			rapid.IntRange(0, 20_000), rapid.IntRange((Head+Tail)/9-1, (Head+Tail)/9+1)).Draw(t, "length"))
		var b Buffer
		for rest, step := whole, rapid.IntRange(1, 3*Tail).Draw(t, "step"); rest != ""; rest = rest[min(step, len(rest)):] {
			_, _ = b.Write([]byte(rest[:min(step, len(rest))]))
		}
		parts := strings.Split(b.String(), "\n")
		if len(whole) <= Head+Tail {
			require.Equal(t, []string{whole}, parts)
			return
		}
		require.True(t, strings.HasPrefix(whole, parts[0]) && strings.HasSuffix(whole, parts[2]))
		require.Equal(t, fmt.Sprintf("[%d bytes of output left out]", len(whole)-len(parts[0])-len(parts[2])), parts[1])
		require.Greater(t, len(parts[0])+len(parts[2]), Head+Tail-7)
	})
}
