//go:build linux

package scale

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
)

type object = map[string]any

// spent is the processor time that a job took in Perdure's process, and the bytes that its user was sent.
type spent struct {
	processor time.Duration
	sent      int64
}

// A face is an interface that users call. It has the agent answer one message.
type face struct {
	name   string
	answer func(d *desk) spent
}

// desk is one user's: an empty home, a workspace and a model.
type desk struct {
	*testing.B
	vars map[string]string
	dir  string
}

func newDesk(b *testing.B, p *provider) *desk {
	vars := maps.Clone(p.vars)
	vars["PERDURE_HOME"] = b.TempDir()
	return &desk{b, vars, b.TempDir()}
}

func (d *desk) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(d.Context(), commandLine(d.B), args...)
	cmd.Dir = d.dir
	for name, value := range d.vars {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// finish waits for a command. Its time includes that of the commands that it has run.
func (d *desk) finish(cmd *exec.Cmd, sent int64) spent {
	require.NoError(d, cmd.Wait())
	return spent{cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), sent}
}

// readUntil returns the bytes up to the end of the first line that has the text.
func (d *desk) readUntil(r io.Reader, text string) (sent int64) {
	lines, last := bufio.NewReader(r), ""
	for {
		line, err := lines.ReadString('\n')
		if sent += int64(len(line)); strings.Contains(line, text) {
			return sent
		}
		require.NoError(d, err, "%.500s%.500s", last, line)
		last = line
	}
}

func (d *desk) piped(args ...string) spent {
	cmd := d.command(args...)
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	require.NoError(d, cmd.Run(), "%.500s", &out)
	return spent{cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), int64(out.Len())}
}

// atTerminal types before and after the answer.
func (d *desk) atTerminal(before, after string, args ...string) spent {
	cmd := d.command(args...)
	keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
	require.NoError(d, err)
	defer func() { _ = keys.Close() }()
	if before != "" {
		d.readUntil(keys, "/help")
	}
	_, _ = keys.WriteString(before)
	sent := d.readUntil(keys, lastWord)
	_, _ = keys.WriteString(after)
	rest, _ := io.Copy(io.Discard, keys) // a terminal ends with an error
	return d.finish(cmd, sent+rest)
}

func (d *desk) inEditor() spent {
	cmd := d.command("acp")
	in, err := cmd.StdinPipe()
	require.NoError(d, err)
	out, err := cmd.StdoutPipe()
	require.NoError(d, err)
	require.NoError(d, cmd.Start())
	require.NoError(d, json.NewEncoder(in).Encode(object{"id": 1, "method": "session/new", "params": object{"cwd": d.dir}}))
	var opened struct{ Result struct{ SessionID string } }
	require.NoError(d, json.NewDecoder(out).Decode(&opened))
	prompt := object{"sessionId": opened.Result.SessionID, "prompt": []object{{"type": "text", "text": "go on"}}}
	require.NoError(d, json.NewEncoder(in).Encode(object{"id": 2, "method": "session/prompt", "params": prompt}))
	sent := d.readUntil(out, `{"id":2,"jsonrpc":"2.0","result"`)
	require.NoError(d, in.Close())
	return d.finish(cmd, sent)
}

// served runs a job against a server's default space.
func (d *desk) served(job func(space string) (sent int64)) spent {
	host, err := hosttest.Start(d.Context(), hosttest.Config{
		Kind: hosttest.Program, Dir: d.dir, Vars: d.vars, Command: []string{commandLine(d.B), "serve", "--listen", hosttest.Address},
	})
	require.NoError(d, err)
	defer host.Kill()
	space := host.URL + "/v1/spaces/default"
	request(d.B, "GET", space+"/conversations", nil, &object{})
	before := processorTime(host.Pid())
	sent := job(space)
	return spent{processorTime(host.Pid()) - before, sent}
}

// processorTime adds up that of a running process's threads.
func processorTime(pid int) (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	for _, path := range threads {
		var used time.Duration
		stat, _ := os.ReadFile(path) // it may have ended
		_, _ = fmt.Sscan(string(stat), &used)
		total += used
	}
	return total
}

// open returns a response's body, which is closed when the benchmark ends.
func (d *desk) open(method, url string, body any) io.Reader {
	raw, err := json.Marshal(body)
	require.NoError(d, err)
	req, err := http.NewRequestWithContext(d.Context(), method, url, strings.NewReader(string(raw)))
	require.NoError(d, err)
	req.Header.Set("authorization", "Bearer "+token)
	req.Header.Set("content-type", "application/json")
	res, err := http.DefaultClient.Do(req)
	require.NoError(d, err)
	d.Cleanup(func() { _ = res.Body.Close() })
	return res.Body
}

// chatOf is a chat of n messages, in a form that suits both Chat Completions and AG-UI.
func chatOf(n int) (messages []object) {
	for i := range n {
		role := [...]string{"assistant", "user"}[(n-i)%2]
		messages = append(messages, object{"id": fmt.Sprint("m", i), "role": role, "content": strings.Repeat("go on, ", 30)})
	}
	return messages
}

func (d *desk) completeChat(messages int) spent {
	return d.served(func(space string) int64 {
		return d.readUntil(d.open("POST", space+"/chat/completions", object{"stream": true, "messages": chatOf(messages)}), "[DONE]")
	})
}

func (d *desk) runAGUI(messages int) spent {
	return d.served(func(space string) int64 {
		return d.readUntil(d.open("POST", space+"/ag-ui", object{"threadId": "c", "runId": "r", "messages": chatOf(messages)}), `"success"`)
	})
}

var (
	jsonRun  = face{"run-json", func(d *desk) spent { return d.piped("run", "--json", "go on") }}
	terminal = face{"run-terminal", func(d *desk) spent { return d.atTerminal("", "", "run", "go on") }}
	chat     = face{"chat", func(d *desk) spent { return d.atTerminal("go on\r", "\x04", "chat") }}
	openAI   = face{"chat-completions", func(d *desk) spent { return d.completeChat(1) }}
	agUI     = face{"ag-ui", func(d *desk) spent { return d.runAGUI(1) }}
	editor   = face{"acp", (*desk).inEditor}
	events   = face{"events", func(d *desk) spent {
		return d.served(func(space string) int64 {
			stream := d.open("GET", space+"/conversations/c/events", nil)
			request(d.B, "POST", space+"/conversations/c/messages", object{"text": "go on"}, &object{})
			return d.readUntil(stream, `"status":"done"`)
		})
	}}
)
