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

	"github.com/perdure/perdure/model/scripted"
)

const exposedKey = "sk-exposed-0123456789"

func TestNoCommandStartsAnAgentBesideAKey(t *testing.T) {
	u := newUser(t).with("PERDURE_RUNNER_TOKEN=" + strings.Repeat("r", 32))
	u.write("main.go", "package main")
	u.write(".env", "OPENAI_API_KEY="+exposedKey)
	u.ok("trust")
	for _, command := range []string{
		"run hi", "run --sandbox none hi", "run --background hi", "run --module agent.wasm hi", "chat", "serve --listen :0",
		"runner --listen :0 --workspace .", "dev --listen 127.0.0.1:0 --workspace .",
	} {
		refusal := u.fails(1, strings.Fields(command)...)
		assert.Contains(t, refusal, "OPENAI_API_KEY in "+filepath.Join(u.dir, ".env")+": move it to "+u.home.Path(".env"), command)
		assert.NotContains(t, refusal, exposedKey)
	}
	assert.Contains(t, u.fails(2, "mcp", "add", "docs", "http://127.0.0.1:1/mcp", "--header", "Authorization: Bearer "+exposedKey), "${NAME}")
	assert.Empty(t, u.model.Requests())

	require.NoError(t, os.Rename(filepath.Join(u.dir, ".env"), u.home.Path(".env")))
	u.write(".env", "STRIPE_KEY=the-projects-own-secret\n")
	u.ok("trust")
	assert.Equal(t, "STRIPE_KEY=the-projects-own-secret\n", u.ok("run", job("cat .env")))
}

func TestAKeyBehindALinkThatLeadsOutStaysOutOfReach(t *testing.T) {
	u := newUser(t)
	outside := u.elsewhere()
	outside.write("keys", "OPENAI_API_KEY="+exposedKey)
	require.NoError(t, os.Symlink(filepath.Join(outside.dir, "keys"), filepath.Join(u.dir, ".env")))
	u.ok("trust")
	for _, level := range []string{"auto", "reduced"} {
		u.ok("run", "--sandbox", level, "--allow-read", outside.dir, scripted.Script(
			bash("cat .env; ln -L .env hard; cp .env copy; cat hard copy"), scripted.Call("read", object{"path": ".env"}),
			scripted.Call("grep", object{"pattern": "KEY", "path": ".env"}), scripted.Say("done")))
		log := u.ok("logs", "--json")
		assert.Contains(t, log, "cat: .env")
		assert.NotContains(t, log, exposedKey)
	}
}

func TestARunInAnotherFolderWaitsUntilTheKeyHasLeftIt(t *testing.T) {
	u := newUser(t).with("OPENAI_API_KEY=" + exposedKey)
	killed := u.start("run", "-c", "work", job(gated("a"), "cat .env; echo looked"))
	u.awaitFile("a.started")
	killed.signal(syscall.SIGKILL).wait()
	u.write(".env", "LLM_KEY="+exposedKey)
	u.write("a.go", "")
	assert.Contains(t, u.elsewhere().fails(1, "resume"), "could read OPENAI_API_KEY")

	server := u.elsewhere().start("serve", "--listen", ":0")
	server.url()
	u.until("the run says why it waits", func() bool { return strings.Contains(u.ok("status", "--json", "work"), "could read OPENAI_API_KEY") })
	u.write(".env", "")
	assert.Equal(t, "looked\n", u.ok("resume", "work"))
	assert.NotContains(t, u.ok("logs", "--json", "work"), exposedKey)
	server.signal(syscall.SIGTERM).exits(0)
}

func TestAnAgentWithNoUseForAWorkspaceMayKeepItsKeysThere(t *testing.T) {
	u := newWeatherUser(t)
	u.write(".env", "OPENAI_API_KEY="+exposedKey)
	u.ok("trust")
	prompt := scripted.Script(scripted.Call("weather", object{"city": "Oslo"}), scripted.Echo())
	assert.Equal(t, "sunny in Oslo\n", u.ok("run", prompt))
	assert.Equal(t, "sunny in Oslo\n", u.with("ASK="+prompt).ok())
}
