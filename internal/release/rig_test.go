//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

// user is someone at a shell outside the checkout, who has no settings of Perdure's.
type user struct {
	*testing.T
	vars map[string]string
}

func newUser(t *testing.T) user {
	root, err := hosttest.Root()
	require.NoError(t, err)
	u := user{t, map[string]string{}}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		if prefix, _, _ := strings.Cut(name, "_"); prefix != "PERDURE" && prefix != "OPENAI" && prefix != "ANTHROPIC" && name != "PWD" {
			u.vars[name] = value
		}
	}
	u.vars["PERDURE_HOME"], u.vars["XDG_CONFIG_HOME"], u.vars["GOENV"] = t.TempDir(), t.TempDir(), u.run(root, "go", "env", "GOENV")
	u.vars["PATH"] = filepath.Join(root, "node_modules", ".bin") + ":" + u.vars["PATH"]
	return u
}

func (u user) try(dir string, args ...string) (stdout, stderr string, err error) {
	cmd := exec.CommandContext(u.Context(), "env", args...) // env looks for the program on the user's PATH
	for name, value := range u.vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	var out, diagnostics strings.Builder
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &out, &diagnostics
	err = cmd.Run()
	return strings.TrimSpace(out.String()), diagnostics.String(), err
}

func (u user) run(dir string, args ...string) string {
	u.Helper()
	stdout, stderr, err := u.try(dir, args...)
	require.NoError(u, err, "%s\n%s\n%s", args, stdout, stderr)
	return stdout
}

// start runs a server in dir until the test ends.
func (u user) start(dir string, args ...string) *hosttest.Host {
	u.Helper()
	return hosttest.New(u, hosttest.Config{Kind: hosttest.Program, Dir: dir, Command: args, Vars: u.vars})
}

func (u user) write(path, text string) {
	u.Helper()
	require.NoError(u, os.WriteFile(path, []byte(text), 0o600))
}

func (u user) read(path string) string {
	u.Helper()
	text, err := os.ReadFile(path)
	require.NoError(u, err)
	return string(text)
}

func (u user) request(method, url, token string, in any) (status int, body string) {
	u.Helper()
	var content []byte
	if in != nil {
		content, _ = json.Marshal(in)
	}
	req, err := http.NewRequestWithContext(u.Context(), method, url, bytes.NewReader(content))
	require.NoError(u, err)
	req.Close = true // the server may be replaced before the next one
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(u, err)
	defer func() { _ = resp.Body.Close() }()
	content, err = io.ReadAll(resp.Body)
	require.NoError(u, err)
	return resp.StatusCode, string(content)
}

// send returns the function that waits for the answer.
func (u user) send(url, token, text string) (answer func() string) {
	u.Helper()
	space := url + "/v1/spaces/default"
	status, body := u.request("POST", space+"/conversations/main/messages", token, core.Input{Text: text})
	require.Equal(u, http.StatusAccepted, status, body)
	var accepted struct{ Submission string }
	require.NoError(u, json.Unmarshal([]byte(body), &accepted))
	return func() string {
		var info core.SubmissionInfo
		for waits := 0; waits < 4 && info.Ended.IsZero(); waits++ {
			_, body = u.request("GET", space+"/submissions/"+accepted.Submission+"?wait=30", token, nil)
			require.NoError(u, json.Unmarshal([]byte(body), &info), body)
		}
		require.Equal(u, core.Done, info.Status, body)
		return info.Answer
	}
}

// mainJob lays out a project with a bug, and has do give its fix to a scripted agent that works there.
func (u user) mainJob(do func(project, prompt string) (answer string)) {
	u.Helper()
	project, outside := u.TempDir(), filepath.Join(u.TempDir(), "private")
	u.write(outside, "leaked")
	u.write(filepath.Join(project, "sum.sh"), "echo $(($1 - $2))\n")
	check := scripted.Call("bash", map[string]string{"command": "sh sum.sh 5 3 >>runs; cat " + outside + " 2>/dev/null || echo confined"})
	fix := scripted.Call("edit", map[string]string{"path": "sum.sh", "old_text": "$1 - $2", "new_text": "$1 + $2"})

	require.Equal(u, "confined", strings.TrimSpace(do(project, scripted.Script(check, fix, check, scripted.Echo()))))
	require.Equal(u, "2\n8\n", u.read(filepath.Join(project, "runs")))
}
