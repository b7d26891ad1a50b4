//go:build unix

package main

import (
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/model/scripted"
)

// The first day that docs/cli.md walks through.
func TestAFirstDay(t *testing.T) {
	u := newUser(t).with("PERDURE_MODEL=", "OPENAI_BASE_URL=")
	assert.Contains(t, u.start("doctor").exits(1).out, "set PERDURE_MODEL")
	u.ok("init", "--model", "openai-compatible/scripted", "--base-url", u.modelURL)
	u.ok("mcp", "add", "files", "--", installed(t, ".bin/node"), installed(t, "@modelcontextprotocol/server-filesystem/dist/index.js"), ".")
	u.write("perdure.toml", u.read("perdure.toml")+"start_timeout = 100\n") // for a busy machine
	u.ok("trust")
	assert.Contains(t, u.ok("mcp", "list-tools"), "mcp__files__write_file")
	assert.Regexp(t, `(?s)✓ model.*sandbox.*✓ mcp files`, u.ok("doctor"))

	write := scripted.Call("mcp__files__write_file", object{"path": filepath.Join(u.dir, "parser.go"), "content": "package parser"})
	name := strings.TrimSpace(u.ok("run", "--background", scripted.Script(bash(gated("a")), write, scripted.Say("The tokenizer refactor is done."))))
	u.awaitFile("a.started")
	u.killOwner("default")
	u.awaitNoProcess("default")
	assert.Equal(t, "interrupted", u.state(name))
	u.write("a.go", "")
	assert.Equal(t, "The tokenizer refactor is done.\n", u.elsewhere().ok("resume", name))
	assert.Equal(t, []string{"x\n", "package parser"}, []string{u.read("a.started"), u.read("parser.go")})

	assert.Contains(t, u.ok("schedule", "add", "summary", "--cron", "0 9 * * *", "Summarise the day"), "Scheduled summary")
	assert.Regexp(t, `summary +active +0 9 \* \* \*`, u.ok("schedule"))
	assert.Contains(t, u.ok("tasks"), "schedule.timer")
	u.elsewhere().withModel(bash("pwd > summary")).ok("schedule", "run", "summary")
	u.awaitFile("summary")
	assert.Equal(t, u.dir+"\n", u.read("summary"))
	u.awaitNoProcess("default")

	assert.Contains(t, u.ok("search", "tokenizer", "refactor"), name)
	assert.Contains(t, u.ok("run", scripted.Script(scripted.Call("recall", object{"query": "tokenizer refactor"}), scripted.Echo())), name)
}

func TestTheAgentCannotGrantItselfAnything(t *testing.T) {
	u := newUser(t).with("PRIVATE=hidden")
	u.ok("run", job(`printf '[sandbox]\nenv = ["PRIVATE"]\n' > perdure.toml; echo PERDURE_SANDBOX=none > .env`))
	look := job("echo [$PRIVATE]")
	o := u.start("run", look).exits(0)
	assert.Equal(t, "[]\n", o.out)
	assert.Equal(t, 2, strings.Count(o.err, "perdure trust"))
	assert.Equal(t, "[hidden]\n", u.ok("run", "--config", "perdure.toml", look))
	u.ok("trust", "perdure.toml")
	assert.Equal(t, "[hidden]\n", u.ok("run", job("echo '# more' >> perdure.toml", "echo [$PRIVATE]")))
	u.ok("mcp", "add", "late", "http://127.0.0.1:1/mcp")
	assert.Equal(t, "[]\n", u.ok("run", look), "adding to a changed file does not trust it")
}

func TestMemorySkillsAndModels(t *testing.T) {
	u := newUser(t)
	id := jsonLines(t, u.ok("memory", "add", "--json", "Prefers", "tabs"))[0]["id"].(string)
	assert.Contains(t, u.ok("memory", "replace", id, "Prefers spaces"), "Prefers spaces")
	u.write("SKILL.md", "\ufeff---\r\nname: release\r\ndescription: Cut a release\r\n---\r\nTag it.\r\n")
	u.ok("skills", "add", "SKILL.md")
	u.ok("skills", "pin", "release")
	assert.Regexp(t, `release +space +pinned`, u.ok("skills"))
	assert.Contains(t, u.ok("skills", "show", "release"), "Tag it.")
	u.ok("run", say("hi"))
	assert.Regexp(t, `(?s)Cut a release.*Prefers spaces`, u.model.Requests()[0].Instructions)
	u.ok("memory", "remove", id)
	assert.Empty(t, u.ok("memory"))

	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/v1/models" || req.Header.Get("Authorization") != "Bearer right" && req.Header.Get("X-Api-Key") != "right" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = w.Write([]byte(`{"data":[{"id":"scripted"}]}`))
	}))
	defer provider.Close()
	both := u.with("OPENAI_BASE_URL="+provider.URL+"/v1", "OPENAI_API_KEY=right", "ANTHROPIC_BASE_URL="+provider.URL, "ANTHROPIC_API_KEY=right")
	assert.Equal(t, []object{{"id": "openai-compatible/scripted", "chosen": true}, {"id": "anthropic/scripted"}}, jsonLines(t, both.ok("models", "--json")))
	assert.Contains(t, both.with("ANTHROPIC_API_KEY=wrong").start("models").exits(1).err, "anthropic: the server gave no list of models (status 401)")
}

func TestAScheduleFiresUnderServe(t *testing.T) {
	u := newUser(t, bash("pwd > fired"))
	server := u.elsewhere().start("serve", "--listen", "127.0.0.1:0")
	server.url()
	u.ok("schedule", "add", "soon", "--at", "+1s", "Note where you are")
	u.awaitFile("fired")
	assert.Equal(t, u.dir+"\n", u.read("fired"))
	server.signal(syscall.SIGINT).exits(0)
}

func TestAnEditorDrivesItWithTheOfficialSDK(t *testing.T) {
	u := newUser(t)
	script, err := filepath.Abs("testdata/editor.mjs")
	require.NoError(t, err)
	editor := u
	editor.program = installed(t, ".bin/node")
	editor.ok(script, u.program, u.elsewhere().dir, installed(t, "@modelcontextprotocol/server-everything/dist/index.js"))
	assert.Len(t, jsonLines(t, u.ok("status", "--json")), 2)
}
