//go:build !wasip1

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

const (
	task        = "The test of this project fails. Run it with `node test.cjs`, fix the code and not the test, and run it again."
	longestWait = 15 * time.Minute
)

type demo struct {
	screen
	perdure, module string
	getenv          func(string) string
	// beat paces the scripted model and the kill, so that a person can follow them.
	beat time.Duration

	dir            string
	runner, worker *hosttest.Host
	sandbox        env.Env
	// conversation is what the object's storage held when it was last looked at.
	conversation snapshot
}

func (d *demo) script() *scripted.Model {
	step := func(text string, call scripted.Step) scripted.Step {
		call.Text, call.Delay = text, d.beat/5
		return call
	}
	test := scripted.Call("bash", map[string]string{"command": "node test.cjs"})
	return scripted.New(
		step("First I will see how the test fails.", test),
		step("The discount is not applied. I will read the code.", scripted.Call("read", map[string]string{"path": "price.cjs"})),
		step("It subtracts the rate itself, and not that share of the price.", scripted.Call("edit", map[string]string{
			"path": "price.cjs", "old_text": "cents - percent / 100", "new_text": "cents * (1 - percent / 100)",
		})),
		step("Now the test again.", test),
		step("I fixed the discount in price.cjs, and the test passes.", scripted.Step{}),
	)
}

func (d *demo) run(ctx context.Context) (err error) {
	ctx = fetch.WithClient(ctx, nethttp.NewClient(nethttp.Options{}))
	d.title("Perdure: kill an agent in the middle of a job, and watch it finish")
	if d.dir, err = os.MkdirTemp("", "perdure-demo-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
	stop, err := d.setUp(ctx)
	defer stop()
	if err != nil {
		return err
	}

	d.step("Give the agent the job")
	submission, err := d.submit(ctx)
	if err != nil {
		return err
	}
	testing := func() bool { return d.read(".demo/testing") != nil }
	if err := d.follow(ctx, func() bool { return d.conversation.ended() || testing() && d.conversation.calling() }); err != nil {
		return err
	}
	if d.conversation.ended() {
		return fmt.Errorf("the run ended (%s) before the agent ran the test. %s", d.conversation.last.Status, d.conversation.last.Reason)
	}
	time.Sleep(3 * d.beat)

	d.step("Kill workerd while the test is running")
	d.worker.Kill()
	d.alarming("SIGKILL. The Worker is gone, with all that it had in memory.")
	if err := os.Remove(d.inProject(".demo/hold")); err != nil {
		return err
	}
	d.note("The test goes on in the runner, which keeps its output and exit code.")
	time.Sleep(4 * d.beat)

	d.step("Start workerd again, and send it nothing")
	logged := len(d.worker.Output())
	if err := d.worker.Restart(ctx); err != nil {
		return err
	}
	d.note("Only the object's alarm can wake it. What follows is read from its database on disk.")
	if err := d.follow(ctx, func() bool { return d.conversation.ended() }); err != nil {
		return err
	}

	d.step("Check")
	return d.verify(ctx, submission, logged)
}

// follow shows each entry once the object has stored it, until done reports true.
func (d *demo) follow(ctx context.Context, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	for unread := 0; !done(); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(100 * time.Millisecond):
		}
		now, err := peek(ctx, d.worker.Dir)
		if err != nil || len(now.entries) < len(d.conversation.entries) {
			// A copy that is made in the middle of a write may be torn, but not many in a row.
			if unread++; unread > 100 {
				return errors.Join(errors.New("the object's database cannot be read"), err)
			}
			continue
		}
		unread = 0
		for _, entry := range now.entries[len(d.conversation.entries):] {
			d.entry(entry)
		}
		if d.conversation = now; len(now.last.Questions) > 0 {
			return errors.New("the agent has a question, and the demo has nobody to answer it")
		}
	}
	return nil
}

// loggedRequest matches the line that wrangler prints for each request to the Worker.
var loggedRequest = regexp.MustCompile(`(?m)^\[wrangler:info\] [A-Z]+ /\S*`)

func (d *demo) verify(ctx context.Context, submission string, logged int) error {
	var info core.SubmissionInfo
	if err := call(ctx, d.worker, "GET", inSpace+"/submissions/"+submission, nil, &info); err != nil {
		return err
	}
	// The log is shown to work by the request that was just made, which must be its first.
	requests := func() []string { return loggedRequest.FindAllString(d.worker.Output()[logged:], -1) }
	if err := d.follow(ctx, func() bool { return strings.Contains(strings.Join(requests(), ""), submission) }); err != nil {
		return err
	}
	var commands, lost int
	for _, entry := range d.conversation.entries {
		if m := entry.Message; entry.Kind == core.KindTool && m.Name == "bash" {
			if text := strings.ToLower(m.Text); m.Failed && strings.Contains(text, "outcome unknown") {
				lost++
			} else if !m.Failed || !strings.Contains(text, "not run:") {
				commands++
			}
		}
	}
	starts := len(d.read(".demo/starts"))
	original := func(name string) bool {
		shipped, err := project.ReadFile("project/" + name)
		return err == nil && string(shipped) == string(d.read(name))
	}
	err := errors.Join(
		d.claim(info.Status == core.Done, "The job is %s", strings.TrimSpace(string(info.Status)+" "+info.Reason)),
		d.claim(len(requests()) == 1, "The alarm alone finished it: %d requests reached the Worker after the restart", len(requests())-1),
		d.claim(!original("price.cjs") && original("test.cjs"), "price.cjs is fixed, and the test is untouched"),
		d.claim(d.testPasses(ctx), "The test is green, when the demo runs it for itself"),
		d.claim(starts == commands && lost == 0, "Each command ran once: %d asked for, %d started, %d results lost", commands+lost, starts, lost),
	)
	if err == nil && d.getenv("PERDURE_MODEL") == "" {
		d.note("\nThe model was scripted, and all else was real. Set PERDURE_MODEL and its key to use a real one.")
	}
	return err
}

// testPasses runs code that the model wrote, so it does that in the runner's sandbox.
func (d *demo) testPasses(ctx context.Context) bool {
	info, err := d.sandbox.Info(ctx)
	if err != nil {
		return false
	}
	result, err := d.sandbox.Do(ctx, env.Op{
		ID: env.ID{Nonce: "demo", Seq: 1}, Workspace: "demo", Place: info.Place, Kind: env.KindBash, Args: []byte(`{"command":"node test.cjs"}`),
	}, nil)
	return err == nil && !result.Failed
}

func (d *demo) inProject(name string) string { return filepath.Join(d.dir, "project", name) }

// read returns nil for a file that the project does not have.
func (d *demo) read(name string) []byte {
	content, _ := os.ReadFile(d.inProject(name))
	return content
}
