//go:build !wasip1

package main

import (
	"context"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/internal/settings"
	"github.com/perdure/perdure/model/scripted/chatserver"
)

//go:embed project
var project embed.FS

const (
	inSpace      = "/v1/spaces/demo"
	conversation = "fix"
	// countStart is read by the shell of each command, so starts are counted apart from Perdure's own books.
	countStart = "unset BASH_ENV; echo >>.demo/starts\n"
)

var modelSettings = []string{
	"PERDURE_MODEL", "PERDURE_CONTEXT_WINDOW", "PERDURE_PRICE", "PERDURE_IDLE_TIMEOUT", "PERDURE_DIALECT",
	"OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL",
}

// setUp starts the model's server, the runner and the Worker. Call stop even if it fails.
func (d *demo) setUp(ctx context.Context) (stop func(), err error) {
	server := httptest.NewServer(nethttp.Handler(chatserver.Handler(d.script())))
	stop = func() {
		_ = os.Remove(d.inProject(".demo/hold")) // it is still there only if the demo was cut short
		for _, h := range []*hosttest.Host{d.worker, d.runner} {
			if h != nil {
				h.Kill()
			}
		}
		server.Close()
	}
	vars := map[string]string{"PERDURE_TOKEN": rand.Text(), "PERDURE_RUNNER_TOKEN": rand.Text()}
	if id := d.getenv("PERDURE_MODEL"); id != "" {
		for _, name := range modelSettings {
			vars[name] = d.getenv(name)
		}
		d.note("The model is %s.", id)
	} else {
		vars["PERDURE_MODEL"], vars["OPENAI_BASE_URL"] = "openai-compatible/scripted", server.URL+"/v1"
		d.note("The model is scripted: it plays fixed replies, so no key is needed. All else is real.")
	}

	d.step("Start a runner and the Worker")
	if err := d.writeProject(); err != nil {
		return stop, err
	}
	if err := d.startRunner(ctx, vars); err != nil {
		return stop, err
	}
	if d.worker, err = hosttest.Start(ctx, hosttest.Config{Kind: hosttest.Wrangler, Module: d.module, Dir: filepath.Join(d.dir, "worker"), Vars: vars}); err == nil {
		d.fact("Worker", "%s, agent.wasm in a Durable Object in workerd", d.worker.URL)
	}
	return stop, err
}

func (d *demo) writeProject() error {
	files, err := fs.Sub(project, "project")
	if err != nil {
		return err
	}
	d.fact("Project", "price.cjs, which has a bug, and test.cjs")
	return errors.Join(
		os.CopyFS(d.inProject(""), files), os.Mkdir(d.inProject(".demo"), 0o700),
		os.WriteFile(d.inProject(".demo/hold"), nil, 0o600), os.WriteFile(d.inProject(".demo/count.sh"), []byte(countStart), 0o600),
	)
}

func (d *demo) startRunner(ctx context.Context, vars map[string]string) error {
	root, err := hosttest.Root()
	if err != nil {
		return err
	}
	node, err := filepath.EvalSymlinks(filepath.Join(root, "node_modules", ".bin", "node"))
	if err != nil {
		return err
	}
	token := vars["PERDURE_RUNNER_TOKEN"]
	config := hosttest.Config{
		Kind: hosttest.Program, Dir: filepath.Join(d.dir, "runner"),
		Command: []string{d.perdure, "runner", "--listen", hosttest.Address, "--workspace", d.inProject(""), "--allow-read", node, "--allow-env", "BASH_ENV=.demo/count.sh"},
		Vars:    map[string]string{"PERDURE_RUNNER_TOKEN": token, "PATH": filepath.Dir(node) + ":/usr/bin:/bin"},
	}
	level, err := d.connect(ctx, config)
	if err == nil && level == env.SandboxUnavailable {
		if d.getenv("PERDURE_MODEL") != "" {
			return fmt.Errorf("commands cannot be sandboxed on this %s machine, so the demo runs only with the scripted model", runtime.GOOS)
		}
		// The script's commands are known, so they need neither a sandbox nor a person's approval.
		d.runner.Kill()
		config.Command = append(config.Command, "--sandbox=none")
		vars[settings.Variable] = `{"approvals":[{"tool":"bash","args":{"command":"node test.cjs"},"action":"allow"}]}`
		level, err = d.connect(ctx, config)
	}
	if err == nil {
		vars["PERDURE_RUNNER_URL"] = d.runner.URL
		d.fact("Runner", "%s, sandbox: %s", d.runner.URL, level)
	}
	return err
}

func (d *demo) connect(ctx context.Context, config hosttest.Config) (level env.Sandbox, err error) {
	if d.runner, err = hosttest.Start(ctx, config); err != nil {
		return "", err
	}
	if d.sandbox, err = remote.New(remote.Config{URL: d.runner.URL, Token: config.Vars["PERDURE_RUNNER_TOKEN"]}); err != nil {
		return "", err
	}
	info, err := d.sandbox.Info(ctx)
	return info.Sandbox, err
}

func (d *demo) submit(ctx context.Context) (submission string, err error) {
	var accepted struct{ Submission string }
	err = call(ctx, d.worker, "POST", inSpace+"/conversations/"+conversation+"/messages", core.Input{Text: task}, &accepted)
	return accepted.Submission, err
}

func call(ctx context.Context, worker *hosttest.Host, method, path string, in, out any) error {
	req := &fetch.Request{Method: method, URL: worker.URL + path, Header: fetch.Header{"authorization": "Bearer " + worker.Vars["PERDURE_TOKEN"]}}
	if in != nil {
		body, err := json.Marshal(in)
		if err != nil {
			return err
		}
		req.Body = fetch.Bytes(body)
	}
	resp, err := fetch.Do(ctx, req)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(resp.Body)
	if err := errors.Join(err, resp.Body.Close()); err != nil {
		return err
	}
	if resp.Status/100 != 2 {
		return fmt.Errorf("the Worker answered %d: %s", resp.Status, body)
	}
	return json.Unmarshal(body, out)
}
