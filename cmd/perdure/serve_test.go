//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

func get(t *testing.T, url, token string) *fetch.Response {
	request := &fetch.Request{URL: url, Header: fetch.Header{"authorization": "Bearer " + token}}
	res, err := nethttp.NewClient(nethttp.Options{}).Do(t.Context(), request)
	require.NoError(t, err)
	require.NoError(t, res.Body.Close())
	return res
}

func TestServeNeedsATokenAndResumesWhatIsDue(t *testing.T) {
	u := newUser(t)
	killed := u.start("run", "--space", "side", job(gated("a"), "pwd > where"))
	u.awaitFile("a.started")
	killed.signal(syscall.SIGKILL).wait()
	u.write("a.go", "")

	host := u.elsewhere()
	server := host.start("serve", "--listen", ":0")
	address := server.url()
	assert.True(t, strings.HasPrefix(address, "http://127.0.0.1:"), address)
	u.awaitFile("where")
	assert.Equal(t, u.dir+"\n", u.read("where"))

	master, err := u.home.Token()
	require.NoError(t, err)
	scoped := strings.TrimSpace(u.ok("token", "--conversation", "mine", "--actions", "read,send"))
	assert.Equal(t, 200, get(t, address+"/", "").Status)
	assert.Equal(t, 401, get(t, address+"/v1/spaces/fresh/conversations", "").Status)
	assert.Equal(t, 200, get(t, address+"/v1/spaces/fresh/conversations", master).Status)
	assert.NoFileExists(t, u.home.Store("fresh"))

	visitor := u.onAnotherMachine().with("PERDURE_MODEL=", "PERDURE_URL="+address, "PERDURE_TOKEN="+scoped)
	assert.Equal(t, host.dir+"\n", visitor.ok("run", "-c", "mine", job("pwd")))
	assert.Contains(t, visitor.fails(1, "run", "-c", "theirs", "hi"), "only its own conversation")
	assert.Contains(t, visitor.with("PERDURE_TOKEN=wrong").fails(1, "status"), "PERDURE_TOKEN")
	assert.NotContains(t, server.signal(syscall.SIGTERM).exits(0).err, master)
}

func TestAServerTakesTheSpaceFromACommandAndGivesItBack(t *testing.T) {
	u := newUser(t)
	run := u.start("run", job(gated("a"), gated("b")))
	u.awaitFile("a.started")
	server := u.elsewhere().start("serve", "--listen", "127.0.0.1:0")
	server.url()
	assert.Equal(t, server.Process.Pid, u.home.Owner("default").PID)
	assert.Contains(t, u.fails(1, "serve", "--listen", "127.0.0.1:0"), "another server has it")
	u.write("a.go", "")
	u.awaitFile("b.started")
	server.signal(syscall.SIGKILL).wait()
	u.write("b.go", "")
	assert.Equal(t, "b\n", run.exits(0).out)
	assert.Equal(t, "x\nx\n", u.read("a.started")+u.read("b.started"))
}

func TestARunUsesARemoteRunnerAndNeverFallsBackToThisFolder(t *testing.T) {
	u := newUser(t).with("PERDURE_RUNNER_TOKEN=a-token-for-tests")
	far := u.onAnotherMachine()
	runner := far.start("runner", "--listen", "127.0.0.1:0", "--workspace", far.dir, "--allow-env", "GREETING=hello")
	remote := u.with("PERDURE_RUNNER_URL=" + runner.url())
	killed := remote.start("run", "-c", "work", job(gated("a"), "echo $GREETING; pwd"))
	far.awaitFile("a.started")
	killed.signal(syscall.SIGKILL).wait()
	far.write("a.go", "")
	assert.Contains(t, u.fails(1, "resume"), "set PERDURE_RUNNER_URL")
	assert.Equal(t, "hello\n"+far.dir+"\n", remote.ok("resume"))
	assert.Contains(t, remote.with("PERDURE_RUNNER_TOKEN=wrong").fails(1, "run", "hi"), "PERDURE_RUNNER_TOKEN")
	runner.signal(syscall.SIGTERM).exits(0)
	assert.Contains(t, remote.fails(1, "run", "hi"), "perdure runner")
}

func TestExportImportAndMove(t *testing.T) {
	u := newUser(t)
	killed := u.start("run", "-c", "work", job(gated("a"), "pwd"))
	u.awaitFile("a.started")
	killed.signal(syscall.SIGKILL).wait()
	u.write("a.go", "")
	u.ok("export", "space.perdure")
	assert.Equal(t, 1, u.model.Count(), "exporting starts no work")

	archive := u.read("space.perdure")
	u.write("cut.perdure", archive[:len(archive)-20])
	u.fails(1, "import", "--space", "copy", "cut.perdure")
	assert.Contains(t, u.fails(1, "import", "space.perdure"), "--space")
	assert.Contains(t, u.ok("import", "--space", "copy", "space.perdure"), "paused")
	assert.Contains(t, u.ok("status", "--space", "copy"), "paused")
	second := u.elsewhere()
	assert.Equal(t, second.dir+"\n", u.ok("resume", "--space", "copy", "--workspace", second.dir))
	assert.Equal(t, "x\n", u.read("a.started"))

	far := u.with("PERDURE_TOKEN=a-token-for-tests").onAnotherMachine()
	address := far.start("serve", "--listen", "127.0.0.1:0").url()
	near := u.with("PERDURE_TOKEN=a-token-for-tests")
	near.ok("move", "--space", "copy", "--to", address)
	near.ok("move", "--space", "copy", "--to", address)
	assert.Contains(t, near.ok("logs", "--space", "copy", "--url", address), second.dir)
	assert.Contains(t, u.fails(1, "run", "--space", "copy", "hi"), "moved")
	near.ok("move", "--space", "back", "--from", address+"/v1/spaces/copy")
	assert.Equal(t, "again\n", second.ok("run", "--space", "back", "-c", "work", say("again")))
	assert.Contains(t, u.ok("check", "--space", "back"), "intact")

	lines := jsonLines(t, u.ok("export", "--space", "back", "--format", "messages", "-"))
	require.Len(t, lines, 1)
	messages := lines[0]["messages"].([]any)
	call := messages[3].(object)["tool_calls"].([]any)[0].(object)
	assert.Equal(t, object{"name": "bash", "arguments": `{"command":"pwd"}`}, call["function"])
	assert.Equal(t, object{"role": "tool", "tool_call_id": call["id"], "content": second.dir + "\n"}, messages[4])
}

func TestForkPruneAndDelete(t *testing.T) {
	const secret = "marmalade-0451"
	u := newUser(t)
	u.ok("run", "-c", "a/b c", job("echo "+secret))
	assert.Equal(t, "branch\n", u.ok("fork", "a/b c", "branch"))
	assert.Contains(t, u.ok("__complete", "delete", ""), "branch\t")
	for range 2 {
		assert.EqualValues(t, 1, jsonLines(t, u.ok("prune", "--older-than", "0d", "--dry-run", "--json"))[0]["submissions"])
	}
	assert.Contains(t, u.ok("prune"), "0 submissions")
	assert.Contains(t, u.ok("prune", "--older-than", "0s"), "1 submissions")
	u.ok("compact", "branch")
	u.ok("reset", "branch", "--note", "the note")
	u.ok("run", "-c", "branch", say("hi"))
	requests := u.model.Requests()
	sent := requests[len(requests)-1].Messages
	assert.Contains(t, sent[0].Text, "the note")
	assert.LessOrEqual(t, len(sent), 2)
	assert.Contains(t, u.ok("delete", "a/b c"), "branch")
	assert.Contains(t, u.ok("logs", "branch"), secret)
	u.ok("delete", "branch")
	assert.Contains(t, u.fails(1, "delete", "branch"), "not found")
	u.awaitNoProcess("default")
	require.NoError(t, filepath.WalkDir(string(u.home), func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := os.ReadFile(path)
			assert.False(t, strings.Contains(string(content), secret), path)
		}
		return err
	}))
}

func TestTheSameCommandsDriveAWorker(t *testing.T) {
	u := newUser(t).with("PERDURE_TOKEN=a-token-for-tests")
	worker := hosttest.New(t, hosttest.Config{Kind: hosttest.Object, Module: hosttest.Module(t, hosttest.StockAgent), Vars: map[string]string{
		"PERDURE_TOKEN": "a-token-for-tests", "PERDURE_MODEL": "openai-compatible/scripted", "OPENAI_BASE_URL": u.modelURL,
	}})
	question := u.question(u.start("run", "--json", "-c", "work", scripted.Script(scripted.Call("ask_user", object{"question": "Which?"}), scripted.Echo())).exits(3))
	u.awaitNoProcess("default")
	u.ok("move", "--to", worker.URL)

	remote := u.with("PERDURE_URL=" + worker.URL)
	assert.Equal(t, "waiting", remote.state("work"))
	logs := remote.start("logs", "-f", "work")
	u.until("it follows", func() bool { return strings.Contains(logs.err.String(), question) })
	worker.Kill()
	require.NoError(t, worker.Restart(t.Context()))
	remote.ok("answer", question, "the blue")
	assert.Equal(t, 1, strings.Count(logs.exits(0).out, "✓ ask_user"), "the watch went on after the restart")
	assert.Equal(t, "the blue\n", remote.ok("resume", "work"))
	assert.Contains(t, remote.ok("doctor"), "✓ server")
	assert.Contains(t, remote.ok("check"), "intact")
}
