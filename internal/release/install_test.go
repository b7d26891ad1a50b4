//go:build linux

package main

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

const (
	modulePath = "github.com/perdure/perdure"
	tag        = "v0.0.1-test"
)

// goInstall commits the working tree to a repository that stands in for the published one, and
// installs the command from there. That version never reaches the machine's own module cache,
// which only serves the dependencies.
func (u user) goInstall() (perdure string) {
	root, err := hosttest.Root()
	require.NoError(u, err)
	repository, bin := u.TempDir(), u.TempDir()
	git := func(args ...string) string {
		return u.run(root, append([]string{"GIT_CONFIG_GLOBAL=/dev/null", "git", "-c", "user.name=Test", "-c", "user.email=test@example.com",
			"--git-dir", repository, "--work-tree", root}, args...)...)
	}
	u.run(repository, "git", "init", "--quiet", "--bare")
	git("add", "--all")
	git("commit", "--quiet", "--message", "Test")
	git("tag", tag)
	for name := range strings.SplitSeq(git("ls-files"), "\n") {
		_, _ = os.Stat(filepath.Join(root, name)) // so that a change to any of them runs this test again
	}

	goEnv := strings.Split(u.run(root, "go", "env", "GOCACHE", "GOMODCACHE", "GOPROXY"), "\n")
	for name, value := range map[string]string{
		"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + repository + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + modulePath,
		"GOPRIVATE": modulePath, "GOBIN": bin, "GOCACHE": goEnv[0], "GOMODCACHE": u.TempDir(),
		"GOPROXY": "file://" + goEnv[1] + "/cache/download," + goEnv[2],
		// These are the flags of the other tests' builds, whose compiled dependencies are then used again.
		"GOFLAGS": "-trimpath -buildvcs=false -modcacherw", "CGO_ENABLED": "0",
	} {
		u.vars[name] = value
	}
	u.run(bin, "go", "install", modulePath+"/cmd/perdure@latest")
	return filepath.Join(bin, "perdure")
}

func TestFromGoInstallToAToolOfYourOwnInWorkerd(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	perdure := u.goInstall()
	assert.Contains(t, u.run(t.TempDir(), perdure, "version"), tag)

	t.Run("serve", func(t *testing.T) {
		u := user{t, u.vars}
		u.mainJob(func(project, prompt string) string {
			server := u.start(t.TempDir(), perdure, "serve", "--listen", hosttest.Address, "--workspace", project, "--model=scripted/test")
			u.checkUI(server.URL)
			return u.send(server.URL, strings.TrimSpace(u.read(filepath.Join(u.vars["PERDURE_HOME"], "token"))), prompt)()
		})
	})

	agent := filepath.Join(t.TempDir(), "My Agent")
	u.run(t.TempDir(), perdure, "new", agent)
	assert.Contains(t, u.read(filepath.Join(agent, "go.mod")), modulePath+" "+tag+"\n")
	assert.Contains(t, u.run(agent, "go", "test", "-v", "-vet=off"), "--- PASS: TestTheAgentGivesTheForecast")

	u.run(agent, perdure, "build")
	assert.Contains(t, u.read(filepath.Join(agent, "dist/worker/wrangler.jsonc")), `"name": "my-agent"`)
	for _, folder := range []string{"worker", "worker-d1", "browser"} {
		assert.True(t, u.read(filepath.Join(agent, "dist/agent.wasm")) == u.read(filepath.Join(agent, "dist", folder, "agent.wasm")), folder)
	}
	t.Run("dev", func(t *testing.T) { user{t, u.vars}.develop(perdure, agent) })
}

func (u user) checkUI(url string) {
	u.Helper()
	_, page := u.request("GET", url+"/", "", nil)
	assert.Contains(u, page, "app.js")
	status, script := u.request("GET", url+"/app.js", "", nil)
	assert.Equal(u, http.StatusOK, status)
	assert.Contains(u, script, "/v1/spaces")
}

func (u user) develop(perdure, agent string) {
	const awkward = `it's "$HOME" \n # and more`
	u.vars["FORECAST"] = awkward
	workspace, source := u.TempDir(), filepath.Join(agent, "main.go")
	dev := u.start(u.TempDir(), perdure, "dev", agent, "--listen", hosttest.Address, "--workspace", workspace, "--module-env", "FORECAST")
	await := func(what string, done func() bool) {
		u.Helper()
		require.Eventually(u, done, 3*time.Minute, 50*time.Millisecond, what)
	}
	printed := func(text string) { await(text, func() bool { return strings.Contains(dev.Output(), text) }) }
	link := regexp.MustCompile(`/#\S*token=(\w+)`).FindStringSubmatch(dev.Output())
	require.NotNil(u, link)
	token := link[1]
	weather := func() string {
		return u.send(dev.URL, token, scripted.Script(scripted.Call("weather", `{"city":"Oslo"}`), scripted.Echo()))()
	}
	assert.Contains(u, dev.Output(), "scripted")
	assert.Equal(u, "sunny in Oslo", weather())
	u.checkUI(dev.URL)
	status, _ := u.request("GET", dev.URL+"/v1/spaces/default/conversations", "wrong", nil)
	assert.Equal(u, http.StatusUnauthorized, status)
	_, refusal, err := u.try(agent, perdure, "dev", "--listen", "127.0.0.1:0")
	assert.Error(u, err)
	assert.Contains(u, refusal, "already")

	// A mistake is shown while the old code serves on.
	original := u.read(source)
	u.write(source, strings.Replace(original, `"sunny in "`, "misspelt", 1))
	printed("undefined: misspelt")
	assert.Equal(u, "sunny in Oslo", weather())

	// A command that is under way goes on through a reload, and through a kill of the whole.
	command := scripted.Call("bash", `{"command":"echo started >>starts; until test -e go; do sleep 0.1; done; cat starts"}`)
	answer := u.send(dev.URL, token, scripted.Script(command, scripted.Echo()))
	await("the command's start", func() bool { _, err := os.Stat(filepath.Join(workspace, "starts")); return err == nil })
	u.write(source, strings.Replace(original, `"sunny in "`, `perdure.Getenv(ctx, "FORECAST") + " in "`, 1))
	printed("Reloaded.")
	state := filepath.Join(u.vars["PERDURE_HOME"], "dev")
	require.NotEmpty(u, processesIn(state))
	dev.Kill()
	await("the end of wrangler and workerd", func() bool { return len(processesIn(state)) == 0 })
	require.NoError(u, dev.Restart(u.Context()))
	u.write(filepath.Join(workspace, "go"), "")
	assert.Equal(u, "started", strings.TrimSpace(answer()))
	assert.Equal(u, awkward+" in Oslo", weather())

	require.NoError(u, syscall.Kill(dev.Pid(), syscall.SIGINT))
	await("the end of everything", func() bool { return len(processesIn(state))+len(processesIn(dev.Dir)) == 0 })
}

// processesIn lists the processes whose current folder is at or below dir.
func processesIn(dir string) (ids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		id, err := strconv.Atoi(entry.Name())
		if current, _ := os.Readlink(filepath.Join("/proc", entry.Name(), "cwd")); err == nil && strings.HasPrefix(current+"/", dir+"/") {
			ids = append(ids, id)
		}
	}
	return ids
}
