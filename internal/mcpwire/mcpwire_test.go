package mcpwire

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
)

// A server that takes a while to start, or that ignores what it does not know, is found in either era.
func TestTheEraOfASlowOrSilentProgram(t *testing.T) {
	const tools, unknown = `"result":{"tools":[{"name":"a"}]}`, `"error":{"code":-32601}`
	for revision, answers := range map[string]map[string]string{
		"2024-11-05":  {"initialize": `"result":{"protocolVersion":"2024-11-05"}`, "tools/list": tools},
		modernVersion: {"server/discover": `"result":{"supportedVersions":["2026-07-28"]}`, "initialize": unknown, "tools/list": tools},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests, in := io.Pipe()
			out, replies := io.Pipe()
			defer func() { _ = errors.Join(in.Close(), replies.Close()) }()
			go func() {
				time.Sleep(time.Minute)
				for lines := bufio.NewScanner(requests); lines.Scan(); {
					if m := parse(lines.Bytes()); answers[m.Method] != "" {
						_, _ = fmt.Fprintf(replies, "\ufeff{\"id\":%s,%s}\r\n", m.ID, answers[m.Method])
					}
				}
			}()
			listing, err := NewStream(in, out, true, func() error { return io.EOF }).List(t.Context())
			require.NoError(t, err)
			require.Equal(t, revision, listing.Protocol)
			require.JSONEq(t, `{"type":"object","properties":{}}`, string(listing.Tools[0].InputSchema))
		})
	}
}

func TestAModernServersRefusalIsNotHiddenByTheOldOpening(t *testing.T) {
	for _, code := range []int{codeBadHeader, codeNoCapability, codeBadVersion} {
		answer := func(m *message) string {
			if m.Method == "server/discover" {
				return fmt.Sprintf(`{"id":%s,"error":{"code":%d,"message":"the real reason"}}`, m.ID, code)
			}
			return fmt.Sprintf(`{"id":%s,"error":{"code":-32601,"message":"no such method"}}`, m.ID)
		}
		ctx := fetch.WithClient(t.Context(), fetch.ClientFunc(func(_ context.Context, req *fetch.Request) (*fetch.Response, error) {
			body, err := io.ReadAll(req.Body)
			return &fetch.Response{Status: 400, Body: io.NopCloser(strings.NewReader(answer(parse(body))))}, err
		}))
		require.ErrorContains(t, NewHTTP("http://server", nil, false).Open(ctx), "the real reason")

		requests, in := io.Pipe()
		out, replies := io.Pipe()
		go func() {
			for lines := bufio.NewScanner(requests); lines.Scan(); {
				_, _ = fmt.Fprintln(replies, answer(parse(lines.Bytes())))
			}
		}()
		require.ErrorContains(t, NewStream(in, out, true, func() error { return io.EOF }).Open(ctx), "the real reason")
		require.NoError(t, errors.Join(in.Close(), replies.Close()))
	}
}

// Whatever a server answers, to every request alike, a listing and a call end.
func FuzzAnswers(f *testing.F) {
	f.Add(200, false, `{"id":ID,"result":{"supportedVersions":["2026-07-28"],"tools":[{"name":"a"}],"resultType":"input_required"}}`)
	f.Add(200, true, "id: 1\nretry: 5\ndata: {\"id\":\"x\",\"method\":\"ping\"}\n\ndata: {\"id\":ID,\"result\":{\"protocolVersion\":\"2025-06-18\"}}\n\n")
	f.Add(200, true, "id: ID\ndata:\n\n")
	f.Add(400, false, `{"id":ID,"error":{"code":-32022}}`)
	f.Fuzz(func(t *testing.T, status int, stream bool, body string) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := WithTimeout(t.Context(), time.Second)
			defer cancel()
			ctx = fetch.WithClient(ctx, fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
				var m message
				if req.Body != nil {
					require.NoError(t, json.NewDecoder(req.Body).Decode(&m))
				}
				response := &fetch.Response{Status: status, Body: io.NopCloser(strings.NewReader(strings.ReplaceAll(body, "ID", string(m.ID))))}
				if stream {
					response.Header = fetch.Header{"content-type": "text/event-stream"}
				}
				return response, ctx.Err()
			}))
			c := NewHTTP("http://server", nil, false)
			listing, _ := c.List(ctx)
			for _, tool := range listing.Tools {
				require.True(t, json.Valid(tool.InputSchema))
			}
			if outcome, err := c.Call(ctx, Tool{Name: "a"}, []byte("{}"), nil); err == nil {
				require.True(t, json.Valid(outcome.Result))
			}
		})
	})
}

func FuzzHeaders(f *testing.F) {
	f.Add("a\r\nb", `{"properties":{"a":{"properties":{"b":{"type":"string","x-mcp-header":"B"}}}}}`, `{"a":{"b":" é\n"}}`)
	f.Fuzz(func(t *testing.T, name, schema, arguments string) {
		for key, value := range callHeader(Tool{Name: name, InputSchema: []byte(schema)}, []byte(arguments)) {
			require.True(t, strings.HasPrefix(key, "mcp-") && IsToken(key) && IsPlain(value) && value == strings.TrimSpace(value))
		}
	})
}
