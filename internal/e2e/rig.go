//go:build linux

// Package e2e tests the product whole: the stock agent on every host, with a runner and a model
// server that are reached over loopback, and with real kills. Only the model is scripted.
package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"io/fs"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted/chatserver"
)

// patience is far longer than anything takes, so that only a fault runs it out.
const patience = 2 * time.Minute

// Kind is a way to host the stock agent.
type Kind struct {
	Name string
	// Config is called with the paths of the program perdure and of the stock module.
	Config func(perdure, module string) hosttest.Config
}

// rig is a runner, a model server and the hosts that use them. When its test ends, it checks that
// no process is left and that no secret was stored or shown.
type rig struct {
	t       *testing.T
	dir     string
	perdure string
	runner  *hosttest.Host
	// vars are given to each host that starts from now on.
	vars map[string]string

	mu    sync.Mutex
	shown bytes.Buffer // what the processes printed, and what the API answered
}

func newRig(t *testing.T, m model.Model, runnerWrapper ...string) *rig {
	perdure, err := hosttest.BuildProgram(hosttest.CommandLine)
	require.NoError(t, err)
	r := &rig{t: t, dir: t.TempDir(), perdure: perdure}
	server := httptest.NewServer(nethttp.Handler(chatserver.Handler(m)))
	r.vars = map[string]string{
		"PERDURE_MODEL": "openai-compatible/scripted", "OPENAI_BASE_URL": server.URL + "/v1", "PERDURE_CONTEXT_WINDOW": "100000000",
		"OPENAI_API_KEY": rand.Text(), "PERDURE_TOKEN": rand.Text(), "PERDURE_RUNNER_TOKEN": rand.Text(), "PERDURE_D1_LEASE": "2",
	}
	secrets := []string{r.vars["OPENAI_API_KEY"], r.vars["PERDURE_TOKEN"], r.vars["PERDURE_RUNNER_TOKEN"]}
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
		assert.Empty(t, r.leaks(secrets), "a secret was stored or shown")
		assert.EventuallyWithT(t, func(t *assert.CollectT) { assert.Empty(t, processesIn(r.dir), "processes were left") }, patience/4, 20*time.Millisecond)
	})
	require.NoError(t, os.Mkdir(r.path("workspaces"), 0o700))
	r.runner = hosttest.New(t, hosttest.Config{
		Kind: hosttest.Program, Dir: r.path("runner"), Log: r,
		Command: slices.Concat(runnerWrapper, []string{perdure, "runner", "--listen", hosttest.Address, "--root", r.path("workspaces")}),
		Vars:    map[string]string{"PERDURE_RUNNER_TOKEN": r.vars["PERDURE_RUNNER_TOKEN"]},
	})
	r.vars["PERDURE_RUNNER_URL"] = r.runner.URL
	return r
}

func (r *rig) path(parts ...string) string { return filepath.Join(r.dir, filepath.Join(parts...)) }

// Write notes something that people could see.
func (r *rig) Write(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.shown.Write(b)
}

// start runs a host whose files are in the folder of its kind's name.
func (r *rig) start(kind Kind) *host {
	c := kind.Config(r.perdure, hosttest.Module(r.t, hosttest.StockAgent))
	vars := maps.Clone(r.vars)
	maps.Copy(vars, c.Vars)
	c.Dir, c.Log, c.Vars, c.Heartbeat = r.path(kind.Name), r, vars, cmp.Or(c.Heartbeat, 200*time.Millisecond)
	c.Vars["PERDURE_HOME"] = r.path("home")
	h := &host{hosttest.New(r.t, c), r}
	if c.Kind == hosttest.Chromium {
		r.runner.Command = append(r.runner.Command, "--origin", h.URL)
		require.NoError(r.t, r.runner.Restart(r.t.Context()))
	}
	return h
}

// find returns the path of a file in whichever workspace has it, or "".
func (r *rig) find(name string) string {
	matches, _ := filepath.Glob(r.path("workspaces", "*", name)) // the pattern is well formed
	if len(matches) == 0 {
		return ""
	}
	return matches[0]
}

// read returns "" for a file that no workspace has.
func (r *rig) read(name string) string {
	text, _ := os.ReadFile(r.find(name))
	return string(text)
}

// leaks names the places that hold one of the secrets.
func (r *rig) leaks(secrets []string) (places []string) {
	search := func(place string, content []byte) {
		if slices.ContainsFunc(secrets, func(secret string) bool { return bytes.Contains(content, []byte(secret)) }) {
			places = append(places, place)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	search("a log, an answer or an archive", r.shown.Bytes())
	_ = filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path) // one that has just gone holds nothing
			search(path, content)
		}
		return nil
	})
	return places
}

// processesIn names the other processes that work in dir, or hold a file in it open.
func processesIn(dir string) (found []string) {
	folders, _ := filepath.Glob("/proc/[0-9]*")
	self, _ := filepath.EvalSymlinks("/proc/self")
	for _, folder := range folders {
		links, _ := filepath.Glob(folder + "/fd/*")
		inside := slices.ContainsFunc(append(links, folder+"/cwd"), func(link string) bool {
			target, _ := os.Readlink(link) // the process may have ended
			return strings.HasPrefix(target+"/", dir+"/")
		})
		if inside && folder != self {
			name, _ := os.ReadFile(folder + "/comm")
			found = append(found, folder+" "+strings.TrimSpace(string(name)))
		}
	}
	return found
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "waited in vain until %s", what)
	}
}
