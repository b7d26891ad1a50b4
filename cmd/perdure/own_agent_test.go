//go:build unix

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

func newWeatherUser(t *testing.T) user {
	u := newUser(t)
	var err error
	u.program, err = hosttest.BuildProgram("./cmd/perdure/testdata/weather")
	require.NoError(t, err)
	return u
}

func TestAnAgentOfOnesOwnGetsTheSameCommands(t *testing.T) {
	u := newWeatherUser(t)
	prompt := scripted.Script(scripted.Call("weather", object{"city": "Oslo"}), scripted.Echo())
	assert.Equal(t, "sunny in Oslo\n", u.with("ASK="+prompt).ok(), "through Open")
	assert.Equal(t, "sunny in Oslo\n", u.ok("run", "--workspace", filepath.Dir(string(u.home)), prompt), "it has no use for a workspace")
	assert.Len(t, jsonLines(t, u.ok("status", "--json")), 2)
	assert.Contains(t, u.ok("--help"), "weather [command]")
}

func TestAnOwnerThatIsDoneLetsAnothersCallFinish(t *testing.T) {
	u := newWeatherUser(t)
	measure := func(city string) *process {
		p := u.start("run", scripted.Script(scripted.Call("measure", object{"city": city}), scripted.Echo()))
		u.awaitFile(city + ".started")
		return p
	}
	owner, guest := measure("a"), measure("b")
	u.write("a.go", "")
	u.until("the owner says that it waits", func() bool { return strings.Contains(owner.err.String(), "Waiting for") })
	u.write("b.go", "")
	assert.Equal(t, "measured b\n", guest.exits(0).out)
	assert.Equal(t, "measured a\n", owner.exits(0).out)
}

func TestASignalWakesARunThatNoProcessHolds(t *testing.T) {
	u := newWeatherUser(t)
	u.ok("run", "--background", "-c", "work", scripted.Script(scripted.Call("listen", object{}), scripted.Echo()))
	u.awaitFile("address")
	u.awaitNoProcess("default")
	assert.Contains(t, u.ok("tasks"), "weather.report")
	assert.Contains(t, u.fails(2, "signal", u.read("address"), "weather.report", "rain"), "JSON")
	u.ok("signal", u.read("address"), "weather.report", `"rain"`)
	assert.Contains(t, u.ok("logs", "-f", "work"), "│ rain")
}
