//go:build !wasip1

package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/model/scripted/chatserver"
)

func play(t *testing.T, vars map[string]string) (shown string, err error) {
	t.Parallel()
	perdure, err := hosttest.BuildProgram(hosttest.CommandLine)
	require.NoError(t, err)
	var out strings.Builder
	d := &demo{
		screen: screen{out: &out}, perdure: perdure, module: hosttest.Module(t, hosttest.StockAgent),
		getenv: func(name string) string { return vars[name] },
	}
	err = d.run(t.Context())
	t.Log(out.String())
	return out.String(), err
}

func TestTheAlarmAloneFinishesTheJob(t *testing.T) {
	shown, err := play(t, nil)
	require.NoError(t, err)
	for _, text := range []string{"The model is scripted", "FAIL 25% off", "ok   25% off", "0 requests reached", "2 asked for, 2 started, 0 results lost"} {
		require.Contains(t, shown, text)
	}
}

// The user's own model is used, and one that only claims to have fixed the code is found out.
func TestTheChecksCanFail(t *testing.T) {
	boaster := scripted.New(scripted.Call("bash", `{"command":"node test.cjs"}`), scripted.Say("All \x1b[2Jfixed."))
	server := httptest.NewServer(nethttp.Handler(chatserver.Handler(boaster)))
	defer server.Close()
	shown, err := play(t, map[string]string{"PERDURE_MODEL": "openai-compatible/boaster", "OPENAI_BASE_URL": server.URL + "/v1"})
	require.ErrorContains(t, err, "The test is green")
	require.Contains(t, shown, "✗ price.cjs is fixed")
	require.NotContains(t, shown, "scripted")
	require.NotContains(t, shown, "\x1b")
}
