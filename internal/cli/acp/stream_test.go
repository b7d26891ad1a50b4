package acp

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/excerpt"
)

func TestRunningOutputIsAllSentAndLittleOfItAgain(t *testing.T) {
	var out strings.Builder
	s := &stream{session: &session{conn: &conn{out: json.NewEncoder(&out)}}, printed: map[string]int64{"2-0": 0}}
	var output string
	for i := range 100 {
		added := strings.Repeat(fmt.Sprintln("line", i), 10*i+1)
		output += added
		kept := excerpt.Last(output, 64<<10)
		out.Reset()
		s.show(core.Update{Live: core.Live{Calls: []core.LiveCall{{Key: "2-0", Output: kept, Offset: int64(len(output) - len(kept))}}}})
		sent := gjson.Get(out.String(), "params.update.content.0.content.text").Str
		require.LessOrEqual(t, len(sent), len(added)+repeatedOutput)
		require.True(t, strings.HasPrefix(sent, "line") && strings.HasSuffix(sent, added) && strings.HasSuffix(output, sent))
		require.Equal(t, i > 0, len(sent) > len(added))
	}
}
