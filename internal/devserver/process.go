//go:build !wasip1

package devserver

import (
	"bufio"
	"io"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/perdure/perdure/internal/procgroup"
)

// keptLines is how much of a program's output explains its failure.
const keptLines = 40

// process is a running program with its children.
type process struct {
	// exited is closed when it has ended and all its output has been read.
	exited chan struct{}
	// stop kills it and its children, and waits.
	stop func()
	last []string
}

// start runs cmd, and gives each line that it prints to show, which may be nil.
func start(cmd *exec.Cmd, show func(line string)) (*process, error) {
	reader, writer := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = writer, writer, time.Second
	kill, err := procgroup.Start(cmd)
	if err != nil {
		return nil, err
	}
	p := &process{exited: make(chan struct{})}
	p.stop = sync.OnceFunc(func() {
		kill()
		<-p.exited
	})
	go func() {
		_ = cmd.Wait() // the caller has its ProcessState
		_ = writer.Close()
	}()
	go func() {
		defer close(p.exited)
		// A line longer than the buffer comes in pieces.
		for lines := bufio.NewReaderSize(reader, 64<<10); ; {
			line, _, err := lines.ReadLine()
			if err != nil {
				return
			}
			p.last = append(p.last[max(len(p.last)-keptLines+1, 0):], string(line))
			if show != nil {
				show(string(line))
			}
		}
	}()
	return p, nil
}

// lastLines may be called once the process has exited.
func (p *process) lastLines() string { return strings.TrimSpace(strings.Join(p.last, "\n")) }
