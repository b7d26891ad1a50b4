//go:build !wasip1

// Package hosttest runs a module on the real JavaScript hosts, on loopback: workerd with Durable
// Objects or D1, wrangler dev, Node and Chromium. A host can be killed and started again on the same
// address and storage.
package hosttest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/perdure/perdure/internal/procgroup"
)

// Kind is a way to host a module.
type Kind string

const (
	// Object is workerd with a Durable Object a space, under the SQL limits of production.
	Object Kind = "durable-object"
	// D1 is workerd with Miniflare's D1, under the SQL and query limits of production.
	D1 Kind = "d1"
	// Node is the Node host. Its spaces are in the folder "spaces" of [Config.Dir].
	Node Kind = "node"
	// Chromium is the browser host in a headless Chromium, whose page's API is relayed from [Host.URL].
	// That URL is also the page's origin, which a model's server or a runner must admit.
	Chromium Kind = "chromium"
	// Wrangler is wrangler dev on the Worker as it is shipped. It has no [Host.Stats] or [Host.Evict].
	Wrangler Kind = "wrangler"
	// Program is [Config.Command], run in Dir with Vars as its environment. It prints its URL when it
	// is ready. It has no [Host.Stats] or [Host.Evict].
	Program Kind = "program"
)

const startTimeout = 2 * time.Minute

// Config says what to run.
type Config struct {
	Kind Kind
	// Module is the path of a module, as from [Build].
	Module string
	// Command is that of a [Program]. The argument [Address] stands for where it is to listen.
	Command []string
	// Dir holds the host's files and storage.
	Dir string
	// Vars are the agent's settings. A change takes effect at the next start.
	Vars map[string]string
	// Log, if set, gets what the host prints.
	Log io.Writer

	// These are zero for the host's defaults, and do not apply to [Wrangler].

	// Heartbeat is how soon after a kill the first recovery alarm fires.
	Heartbeat time.Duration
	// BudgetMiB is the memory for all instances, and InstanceMiB for one.
	BudgetMiB, InstanceMiB int
	// AfterResponse is how long a D1 invocation works on after it has answered.
	AfterResponse time.Duration
	// Subrequests is how many requests an [Object] may send in one invocation; 10,000 if zero, as on the paid plan.
	Subrequests int
}

// Host is a running host. Its methods must not be called at the same time as Kill or Restart.
type Host struct {
	Config
	// URL is the same after a restart.
	URL string

	port    int
	cmd     *exec.Cmd
	kill    func()
	exited  chan struct{}
	printed transcript
}

// Start runs a host and waits until it listens.
func Start(ctx context.Context, c Config) (*Host, error) {
	h := &Host{Config: c}
	h.printed.copy = c.Log
	return h, h.Restart(ctx)
}

// readyLine matches what workerd, wrangler, the Node scripts and a program print once they listen.
var readyLine = regexp.MustCompile(`(?:"event":"listen".*"port":|(?m:^|Ready on )http://127\.0\.0\.1:)(\d+)\D`)

// Restart kills the host if it is running, and starts it again.
func (h *Host) Restart(ctx context.Context) error {
	h.Kill()
	cmd, err := h.command(ctx)
	if err != nil {
		return err
	}
	from := len(h.Output())
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &h.printed, &h.printed, 10*time.Second
	if h.kill, err = procgroup.Start(cmd); err != nil {
		return err
	}
	exited := make(chan struct{})
	h.cmd, h.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // it always ends by a kill or with its reason printed
		close(exited)
	}()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		text, more := h.printed.read()
		if match := readyLine.FindStringSubmatch(text[from:]); match != nil {
			h.URL = "http://127.0.0.1:" + match[1]
			h.port, err = strconv.Atoi(match[1])
			return err
		}
		select {
		case <-more:
			continue
		case <-exited:
		case <-ctx.Done():
		}
		h.Kill()
		return fmt.Errorf("the %s host did not start: %w\n%s", h.Kind, cmp.Or(ctx.Err(), errors.New("it exited")), h.Output()[from:])
	}
}

// Kill ends the host and its children with SIGKILL, and waits for them.
func (h *Host) Kill() {
	if h.cmd != nil {
		h.kill()
		<-h.exited
		h.cmd = nil
	}
}

// Pid is the id of the host's first process, which for [Object] and [Node] is its only one.
func (h *Host) Pid() int { return h.cmd.Process.Pid }

// Output is all that the host has printed, across restarts.
func (h *Host) Output() string {
	text, _ := h.printed.read()
	return text
}

// Stats is what a host knows of its own cost. The counts are since it started.
type Stats struct {
	// Of the whole isolate or process.
	Resident, Waiting, Bytes, PeakResident, PeakBytes int
	// Of one space, on [Object] only. Alarm is in Unix milliseconds, or zero.
	RowsWritten, RowsRead, AlarmWrites, AlarmsFired, Constructions, MemoryBytes, Tables int
	Alarm                                                                               int64
	Live                                                                                bool
}

// Stats reads the figures of the host and, unless it is empty, of one space. It starts no instance.
func (h *Host) Stats(ctx context.Context, space string) (s Stats, err error) {
	body, err := h.control(ctx, "stats", space)
	if err == nil {
		err = json.Unmarshal(body, &s)
	}
	return s, err
}

// Evict resets a space's Durable Object, as a deploy or a move to another machine does.
func (h *Host) Evict(ctx context.Context, space string) error {
	_, err := h.control(ctx, "evict", space)
	return err
}

// RingEarly makes a space's Durable Object alarm fire now.
func (h *Host) RingEarly(ctx context.Context, space string) error {
	_, err := h.control(ctx, "ring", space)
	return err
}

// Cron runs the [D1] host's cron trigger to its end.
func (h *Host) Cron(ctx context.Context) error {
	_, err := h.get(ctx, "/cdn-cgi/local/scheduled")
	return err
}

func (h *Host) control(ctx context.Context, action, space string) ([]byte, error) {
	return h.get(ctx, "/_test/"+action+"?space="+url.QueryEscape(space))
}

func (h *Host) get(ctx context.Context, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, "GET", h.URL+path, nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(resp.Body)
	if err = errors.Join(err, resp.Body.Close()); err == nil && resp.StatusCode != 200 {
		err = fmt.Errorf("%s: %s: %s", path, resp.Status, body)
	}
	return body, err
}

// transcript keeps what a process prints.
type transcript struct {
	copy io.Writer
	mu   sync.Mutex
	text bytes.Buffer
	more chan struct{}
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.more != nil {
		close(t.more)
		t.more = nil
	}
	t.text.Write(b)
	if t.copy != nil {
		return t.copy.Write(b)
	}
	return len(b), nil
}

// read returns the text so far, and a channel that is closed when there is more.
func (t *transcript) read() (string, <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.more == nil {
		t.more = make(chan struct{})
	}
	return t.text.String(), t.more
}
