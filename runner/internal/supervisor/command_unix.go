//go:build unix

package supervisor

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/perdure/perdure/internal/excerpt"
	"github.com/perdure/perdure/runner/internal/record"
	"github.com/perdure/perdure/runner/internal/sandbox"
)

const (
	// maxLive is how much output is kept for watching. The result's excerpt does not depend on it.
	maxLive = 1 << 20
	// lingerTime is how long output may still arrive once the shell has exited.
	lingerTime = 200 * time.Millisecond
	// politeTime lies between SIGTERM and SIGKILL.
	politeTime = 2 * time.Second
	// killTime bounds the wait for processes that even SIGKILL does not end at once.
	killTime   = 5 * time.Second
	checkEvery = 50 * time.Millisecond
	countEvery = 250 * time.Millisecond
)

// command is the shell and everything that it starts.
type command struct {
	Spec
	cancelled func() bool
	signals   chan os.Signal
	// live and output belong to the goroutine that collects, until drained is closed.
	live   *os.File
	output excerpt.Buffer

	// in and out, if set, are the program's standard input and output. Then only its errors are collected.
	in, out *os.File

	shell   int
	exited  chan syscall.WaitStatus
	flooded chan struct{}
	// drained closes at the end of the output, and childless when no process is left.
	drained, childless chan struct{}
}

func newCommand(spec Spec, live *os.File, cancelled func() bool) *command {
	c := &command{
		Spec: spec, live: live, cancelled: cancelled,
		signals: make(chan os.Signal, 1), exited: make(chan syscall.WaitStatus, 1),
		flooded: make(chan struct{}, 1), drained: make(chan struct{}), childless: make(chan struct{}),
	}
	signal.Notify(c.signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	return c
}

// run returns once the command has ended and none of its processes is left.
func (c *command) run() record.End {
	if c.cancelled() {
		return record.End{Reason: "cancelled before it started"}
	}
	pipe, err := c.start()
	if err != nil {
		return record.End{Reason: "not run: " + err.Error()}
	}
	go c.collect(pipe)
	go c.reap()
	end, stopped := c.wait()
	if stopped {
		c.signal(syscall.SIGTERM)
		closesWithin(c.childless, politeTime)
	} else {
		closesWithin(c.drained, lingerTime)
	}
	for deadline := time.Now().Add(killTime); time.Now().Before(deadline); {
		if c.signal(syscall.SIGKILL); closesWithin(c.childless, 10*time.Millisecond) {
			break
		}
	}
	_ = pipe.SetReadDeadline(time.Now().Add(time.Second)) // a process out of reach may hold the pipe
	<-c.drained
	return end
}

func (c *command) start() (*os.File, error) {
	nothing, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	in, out, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer closeAll(nothing, out)
	files := []uintptr{nothing.Fd(), out.Fd(), out.Fd()}
	if c.in != nil {
		defer closeAll(c.in, c.out)
		files[0], files[1] = c.in.Fd(), c.out.Fd()
	}
	c.shell, err = sandbox.Start(c.Policy, c.Command, files)
	return in, err
}

func (c *command) wait() (end record.End, stopped bool) {
	timeout, check, count := time.After(c.Timeout), time.Tick(checkEvery), time.Tick(countEvery)
	counted, forksThen := 0, 0
	for end.Reason == "" {
		select {
		case status := <-c.exited:
			code := status.ExitStatus()
			if status.Signaled() {
				code = 128 + int(status.Signal()) // as shells report it
			}
			return record.End{ExitCode: &code}, false
		case <-timeout:
			end.Reason = fmt.Sprintf("timed out after %v", c.Timeout)
		case <-c.flooded:
			end.Reason = fmt.Sprintf("stopped: over the limit of %d bytes of output", c.Output)
		case s := <-c.signals:
			end.Reason = fmt.Sprintf("stopped: its supervisor got the signal %q", s)
		case <-check:
			if c.cancelled() {
				end.Reason = "cancelled"
			}
		case <-count:
			// A count reads every process of the machine, so many commands that all counted would
			// swamp it. The limit cannot have been passed until enough processes have been started.
			if forks := forksSinceBoot(); forks == 0 || forksThen == 0 || counted+forks-forksThen > c.Processes {
				counted, forksThen = len(descendants()), forks
			}
			if counted > c.Processes {
				c.signal(syscall.SIGKILL) // they may be multiplying
				end.Reason = fmt.Sprintf("stopped: over the limit of %d processes", c.Processes)
			}
		}
	}
	return end, true
}

func (c *command) collect(pipe *os.File) {
	defer close(c.drained)
	buffer := make([]byte, 64<<10)
	for {
		n, err := pipe.Read(buffer)
		c.show(buffer[:n])
		_, _ = c.output.Write(buffer[:n])
		if c.output.Total() > c.Output && len(c.flooded) == 0 {
			c.flooded <- struct{}{}
		}
		if err != nil {
			return
		}
	}
}

// show copies output to the live file while that has room, and the disk too.
func (c *command) show(p []byte) {
	if c.live == nil || len(p) == 0 {
		return
	}
	room := int(maxLive - c.output.Total())
	if _, err := c.live.Write(p[:min(len(p), room)]); err != nil || len(p) > room {
		_, _ = c.live.WriteString("\n[no more output is shown until the command ends]\n")
		c.live = nil
	}
}

// reap also collects orphans, which fall to the supervisor.
func (c *command) reap() {
	defer close(c.childless)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && err != syscall.EINTR {
			return
		}
		if pid == c.shell && len(c.exited) == 0 {
			c.exited <- status
		}
	}
}

func (c *command) signal(s syscall.Signal) {
	if adoptsOrphans && closesWithin(c.childless, 0) {
		return
	}
	_ = syscall.Kill(-c.shell, s)
	for _, pid := range descendants() {
		if group, _ := syscall.Getpgid(pid); group != c.shell {
			_ = syscall.Kill(pid, s)
		}
	}
}

func closesWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}
