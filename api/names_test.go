package api_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api"
)

func TestASpacesNameFollowsTheDocumentedPattern(t *testing.T) {
	pattern := regexp.MustCompile(`^\w[\w.-]{0,127}$`)
	names := []string{"", strings.Repeat("a", 128), strings.Repeat("a", 129), "aéa"}
	for b := range 256 {
		c := string([]byte{byte(b)})
		names = append(names, c, c+"a", "a"+c, "a"+c+"a")
	}
	for _, name := range names {
		require.Equal(t, pattern.MatchString(name), api.CheckSpaceName(name) == nil, "%q", name)
	}
}
