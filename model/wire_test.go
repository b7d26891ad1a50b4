package model_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/model"
)

type sample struct {
	name, body string
	Status     int
	Headers    fetch.Header
	Expect     struct {
		Text, Reasoning string
		Error           model.ErrorKind
		Usage           model.Usage
		Calls           []struct {
			Name      string
			Arguments json.RawMessage
		} `json:"tool_calls"`
	}
}

func samples(t testing.TB) []sample {
	paths, err := filepath.Glob("testdata/wire/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	list := make([]sample, len(paths))
	for i, path := range paths {
		description, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(description, &list[i]))
		body, err := os.ReadFile(strings.TrimSuffix(path, ".json") + ".sse")
		require.NoError(t, err)
		list[i].name, list[i].body = strings.TrimSuffix(filepath.Base(path), ".json"), string(body)
	}
	return list
}

// eachFraming serves body in every way that must make no difference.
func eachFraming(t *testing.T, body string, test func(t *testing.T, s *server)) {
	for name, body := range map[string]string{
		"LF":              body,
		"CR":              strings.ReplaceAll(body, "\n", "\r"),
		"CRLF":            strings.ReplaceAll(body, "\n", "\r\n"),
		"byte-order mark": "\uFEFF" + body,
		"no space":        strings.ReplaceAll(body, "data: ", "data:"),
		"no last newline": strings.TrimRight(body, "\n"),
	} {
		t.Run(name, func(t *testing.T) {
			test(t, answering(body))
			test(t, &server{status: 200, body: iotest.OneByteReader(strings.NewReader(body))})
			test(t, &server{status: 200, body: iotest.DataErrReader(strings.NewReader(body))})
		})
	}
}

func TestWireSamples(t *testing.T) {
	for _, sample := range samples(t) {
		t.Run(sample.name, func(t *testing.T) {
			eachFraming(t, sample.body, func(t *testing.T, s *server) {
				s.status, s.header = sample.Status, sample.Headers
				reply, err := s.ask(chat(t), request(user("hi")))
				want := sample.Expect
				if want.Error != "" {
					assert.Equal(t, want.Error, failureOf(t, err).Kind)
					assert.Nil(t, reply)
					return
				}
				require.NoError(t, err)
				assert.Equal(t, want.Text, reply.Message.Text)
				assert.Equal(t, want.Reasoning, reply.Message.Reasoning)
				assert.Equal(t, model.Delta{Text: want.Text, Reasoning: want.Reasoning}, s.deltas)
				assert.Equal(t, want.Usage, reply.Usage)
				assert.Equal(t, model.StopEnd, reply.Stop)
				require.Len(t, reply.Message.Calls, len(want.Calls))
				ids := map[string]bool{"": true}
				for i, call := range reply.Message.Calls {
					assert.Equal(t, want.Calls[i].Name, call.Name)
					assert.JSONEq(t, string(want.Calls[i].Arguments), string(call.Args))
					assert.Empty(t, call.Invalid)
					assert.False(t, ids[call.ID], "the id %q is empty or repeated", call.ID)
					ids[call.ID] = true
				}
			})
		})
	}
}
