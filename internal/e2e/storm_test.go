//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

var (
	fullStorm = flag.Bool("storm", false, "make the storms 1,000 kills in all")
	seed      = flag.Uint64("seed", 1, "the seed of the storms' delays")
)

// target is a process that a storm kills and starts again.
type target interface {
	// begin hands over the job.
	begin()
	// meanwhile runs beside each wait for a kill.
	meanwhile(kill int)
	kill()
	restart()
	// finish lets the job end, and returns a client of its space.
	finish() *space
}

// moment is what the random delay before a kill is counted from, so that kills fall in every part
// of a call on a machine of any speed. If it has passed, the delay counts from the restart.
type moment int

const (
	afterReply moment = iota
	afterStart
	afterEffect
)

// storm is one line of the table of storms.
type storm struct {
	name string
	// kills are made in every run of the tests, and fullKills with -storm.
	kills, fullKills int
	// atWrites times each kill into the replacing of a large file.
	atWrites bool
	start    func(*rig) target
}

func TestKillStorm(t *testing.T) {
	t.Parallel()
	for _, s := range []storm{
		{"durable-object", 100, 100, false, hostTarget(durableObject)},
		{"runner", 100, 200, false, runnerTarget},
		{"run", 100, 250, false, commandTarget},
		{"chromium", 3, 20, false, hostTarget(chromium)},
		{"d1", 3, 15, false, hostTarget(d1)},
		{"node", 10, 65, false, hostTarget(node)},
		{"wazero", 5, 20, false, hostTarget(wazero)},
		{"serve", 20, 230, false, hostTarget(native)},
		{"run-in-writes", 12, 50, true, commandTarget},
		{"runner-in-writes", 12, 50, true, runnerTarget},
	} {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			if *fullStorm {
				s.kills = s.fullKills
			}
			s.blow(t)
		})
	}
}

func (s storm) blow(t *testing.T) {
	j := newJob(s)
	r := newRig(t, scripted.New(scripted.Func(j.reply)))
	victim, random := s.start(r), rand.New(rand.NewPCG(*seed, uint64(len(s.name))))
	victim.begin()
	eventually(t, "the file is made", func() bool { return j.reached.Load() > 0 })
	file := r.find("file")
	writing := func() bool {
		temporary, _ := filepath.Glob(filepath.Join(filepath.Dir(file), ".perdure-*"))
		return len(temporary) > 0
	}

	// Each command runs until the storm lets it end.
	endCommands := func(through int64) {
		for call := range through + 1 {
			require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(file), fmt.Sprint("end", call)), nil, 0o600))
		}
	}

	var inCommand, inWrite int
	var aim moment
	for kill := range s.kills {
		// The model holds each call back until its share of the kills, so that all of them fall in the job.
		call := int64(1 + kill*(len(j.calls)-1)/s.kills)
		if j.allowed.Swap(call) != call {
			aim = afterReply
			endCommands(call - 1)
		}
		if aim = max(aim, moment(random.IntN(3))); s.atWrites {
			aim = afterStart
		}
		j.await(t, func() bool { return j.given.Load() >= call })
		if aim == afterEffect {
			endCommands(call)
		}
		j.await(t, func() bool {
			mark := fmt.Sprintf("<%d>", call)
			return aim == afterReply || j.reached.Load() > call || strings.Contains(r.read("effects"), mark) ||
				aim == afterStart && (writing() || strings.Contains(r.read("started"), mark))
		})
		aside := make(chan struct{})
		go func() { defer close(aside); victim.meanwhile(kill) }()
		switch {
		case s.atWrites:
			time.Sleep(time.Duration(random.Int64N(int64(3 * time.Millisecond))))
		case random.IntN(4) == 0:
			<-aside // the kill comes right after an acknowledgement
		default:
			time.Sleep(time.Duration(random.Int64N(int64(time.Millisecond << random.IntN(8)))))
		}
		victim.kill()
		<-aside
		if writing() {
			inWrite++
		}
		if r.read("started") != r.read("effects") {
			inCommand++
		}
		require.True(t, j.whole(r.read("file")), "kill %d tore the file", kill)
		victim.restart()
	}
	j.allowed.Store(int64(len(j.calls)))
	endCommands(int64(len(j.calls)))
	done := victim.finish()

	require.Equal(t, j.results, done.texts("c", core.KindTool), "each call has one result, and it is the real one")
	require.Equal(t, j.marks, r.read("started"))
	require.Equal(t, j.marks, r.read("effects"))
	require.True(t, r.read("file") == j.content(j.edits), "an edit was lost or doubled")
	require.False(t, writing(), "a temporary file was left")
	require.True(t, inWrite > 0 || !s.atWrites, "no kill fell inside a write")
	require.True(t, inCommand > 0 || s.atWrites || s.kills < 20, "no kill fell inside a command")
	t.Logf("seed %d: %d kills, %d of them in a command and %d in a write; %d commands and %d edits, each once and with its real result",
		*seed, s.kills, inCommand, inWrite, j.commands, j.edits)
}

// served is a host, or its runner, that is killed while a client goes on sending messages.
type served struct {
	*space
	victim       *hosttest.Host
	job          string
	acknowledged map[string]string // the submission of each text
}

func hostTarget(kind Kind) func(*rig) target {
	return func(r *rig) target {
		s := r.start(kind).in(r.t, "storm")
		return &served{space: s, victim: s.Host, acknowledged: map[string]string{}}
	}
}

func runnerTarget(r *rig) target {
	s := hostTarget(native)(r).(*served)
	s.victim = r.runner
	return s
}

func (s *served) begin() {
	s.job = s.send("c", core.Input{Text: jobText})
	s.acknowledged["first"] = s.send("aside", core.Input{Text: "first"})
	if s.Kind == hosttest.D1 {
		go trigger(s.t.Context(), &hosttest.Host{URL: s.URL})
	}
}

// meanwhile repeats no message, so one that was acknowledged and then lost stays lost.
func (s *served) meanwhile(kill int) {
	for i := range 3 {
		text := fmt.Sprintf("aside %d.%d", kill, i)
		status, answer := s.try("POST", "/conversations/aside/messages", core.Input{Text: text})
		if status != 202 {
			return
		}
		s.acknowledged[text] = strings.Split(string(answer), `"`)[3]
	}
}

func (s *served) kill()    { s.victim.Kill() }
func (s *served) restart() { require.NoError(s.t, s.victim.Restart(s.t.Context())) }

func (s *served) finish() *space {
	require.Equal(s.t, jobAnswer, s.answer(s.job))
	for text, id := range s.acknowledged {
		require.Equal(s.t, "heard "+text, s.answer(id))
	}
	texts := s.texts("aside", core.KindUser)
	require.Len(s.t, slices.Compact(slices.Sorted(slices.Values(texts))), len(texts), "a message was doubled")
	s.t.Logf("%d messages were acknowledged among the kills, and each was answered", len(s.acknowledged))
	return s.space
}

// command is perdure run with the runner in its own process, started again with the same request id.
type command struct {
	rig    *rig
	cmd    *exec.Cmd
	answer bytes.Buffer
}

func commandTarget(r *rig) target {
	delete(r.vars, "PERDURE_RUNNER_URL")
	require.NoError(r.t, os.Mkdir(r.path("workspaces", "local"), 0o700))
	c := &command{rig: r}
	r.t.Cleanup(func() {
		if c.cmd != nil && c.cmd.ProcessState == nil {
			_ = cmp.Or(c.cmd.Process.Kill(), c.cmd.Wait()) // the test has failed
		}
	})
	return c
}

func (c *command) begin()        { c.restart() }
func (c *command) meanwhile(int) {}

func (c *command) restart() {
	r := c.rig
	c.cmd = exec.Command(r.perdure, "run", "--space", "storm", "--conversation", "c", "--request-id", "job", jobText)
	c.cmd.Dir, c.cmd.Env = r.path("workspaces", "local"), []string{"PATH=" + os.Getenv("PATH"), "PERDURE_HOME=" + r.path("home")}
	for name, value := range r.vars {
		c.cmd.Env = append(c.cmd.Env, name+"="+value)
	}
	c.cmd.Stdout, c.cmd.Stderr = &c.answer, r
	require.NoError(r.t, c.cmd.Start())
}

func (c *command) kill() {
	require.NoError(c.rig.t, c.cmd.Process.Kill())
	require.EqualError(c.rig.t, c.cmd.Wait(), "signal: killed")
}

func (c *command) finish() *space {
	defer time.AfterFunc(patience, func() { _ = c.cmd.Process.Kill() }).Stop()
	require.NoError(c.rig.t, c.cmd.Wait())
	require.Equal(c.rig.t, jobAnswer+"\n", c.answer.String())
	s := c.rig.start(native).in(c.rig.t, "storm")
	require.Equal(c.rig.t, []string{jobText}, s.texts("c", core.KindUser))
	return s
}
