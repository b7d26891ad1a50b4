//go:build !wasip1

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/storage"
)

const (
	// longestPause is how long a run may sleep, as between retries, and still count as under way.
	longestPause = time.Hour
	workerPoll   = 250 * time.Millisecond
	maxLogBytes  = 1 << 20
)

func workCommand(inv *Invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use: "work", Short: "Carry the space's runs on until none is under way", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return inv.work(cmd.Context()) },
	}
	inv.AgentFlags(cmd)
	return cmd
}

// work is the background process. While another owns the space it stands by, to take over.
func (inv *Invocation) work(ctx context.Context) error {
	if err := inv.load(); err != nil {
		return err
	}
	for {
		lock := flock.New(inv.home.RunFile(inv.space, ".worker"))
		if locked, err := lock.TryLock(); !locked {
			return err
		}
		c, err := inv.connectHere(inv.space, working)
		if err == nil {
			inv.handOn = false
			err = errors.Join(inv.untilQuiet(ctx, c), inv.link.Close())
		}
		if err = errors.Join(err, lock.Close()); err != nil {
			return err
		}
		// Whoever brought work just now found the lock taken, and relies on this process.
		if tasks, _, err := inv.storedWork(ctx); err != nil || len(tasks) == 0 {
			return err
		}
		time.Sleep(workerPoll)
	}
}

func (inv *Invocation) untilQuiet(ctx context.Context, c *client.Client) error {
	for {
		if tasks, err := inv.underWay(ctx, c); err != nil || len(tasks) == 0 {
			return err
		}
		select {
		case <-time.After(workerPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// underWay leaves out what waits for a person, a signal or a schedule: that needs no process. It also
// leaves out what this process has found blocked, which the store alone does not tell.
func (inv *Invocation) underWay(ctx context.Context, c *client.Client) ([]durable.TaskInfo, error) {
	tasks, err := c.Tasks(ctx, false)
	return slices.DeleteFunc(tasks, func(t durable.TaskInfo) bool {
		pausing := isRun(t) && t.Status == durable.Waiting && !t.Until.IsZero() && time.Until(t.Until) < longestPause
		if t.Status == durable.Blocked && !slices.Contains(inv.blocked, t.ID) {
			inv.blocked = append(inv.blocked, t.ID)
		}
		return t.Status != durable.Running && !pausing || slices.Contains(inv.blocked, t.ID)
	}), err
}

func isRun(t durable.TaskInfo) bool { return t.Name == "core.run" }

// storedWork looks at the space without owning it. It may be busy with tasks that only a module knows.
func (inv *Invocation) storedWork(ctx context.Context) (tasks []durable.TaskInfo, busy bool, err error) {
	wake, err := inv.home.Wake(ctx, inv.space)
	if err != nil || wake == storage.Never {
		return nil, false, err
	}
	link := inv.newLink(inv.space, reading)
	tasks, err = inv.underWay(ctx, clientOf(link))
	return tasks, wake == storage.Busy, errors.Join(err, link.Close())
}

// finish lets go of the space. Runs that this process was carrying are handed to one in the background.
func (inv *Invocation) finish(ctx context.Context, ownAccord bool) error {
	if inv.link == nil {
		return nil
	}
	owned := inv.link.Owned()
	handOn := ownAccord && inv.handOn && owned != nil
	if handOn && owned.Space != nil {
		tidying, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
		defer cancel()
		_ = owned.Space.Engine().Idle(tidying)       // what takes longer is handed on
		_, _ = inv.underWay(ctx, clientOf(inv.link)) // to learn what is blocked
		owned.Drain()
	}
	if err := inv.link.Close(); err != nil || !handOn {
		return err
	}
	return inv.HandOn(ctx)
}

// HandOn starts a background process if the space has work under way.
func (inv *Invocation) HandOn(ctx context.Context) error {
	tasks, busy, err := inv.storedWork(ctx)
	if err != nil || len(tasks) == 0 && !busy {
		return err
	}
	if slices.ContainsFunc(tasks, isRun) {
		inv.progress.Note("Work goes on in the background. See: %s", inv.hint("status"))
	}
	return inv.startWorker()
}

// startWorker starts a detached process with this one's settings. It ends at once if there is one already.
func (inv *Invocation) startWorker() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := []string{"work", "--space=" + inv.space, "--workspace=" + inv.dir}
	for _, path := range inv.configs {
		args = append(args, "--config="+path)
	}
	if inv.Module != "" {
		args = append(args, "--module="+inv.Module)
	}
	inv.command.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Name != "model" && flag.Name != "sandbox" && !strings.HasPrefix(flag.Name, "allow-") && !strings.HasPrefix(flag.Name, "module-") {
			return
		}
		values := []string{flag.Value.String()}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			args = append(args, "--"+flag.Name+"="+value)
		}
	})
	path, mode := inv.home.Path("background.log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogBytes {
		mode |= os.O_TRUNC
	}
	log, err := os.OpenFile(path, mode, 0o600)
	if err != nil {
		return err
	}
	worker := exec.Command(self, args...)
	worker.Stderr, worker.SysProcAttr = log, detached()
	if err := errors.Join(worker.Start(), log.Close()); err != nil {
		return fmt.Errorf("the work is stored, but cannot go on in the background: %w", err)
	}
	// Waiting for it to own the space lets the next command see the work as running.
	ended := make(chan error, 1)
	go func() { ended <- worker.Wait() }()
	for patience := time.After(5 * time.Second); !inv.hasOwner(); {
		select {
		case err := <-ended:
			if err != nil {
				return fmt.Errorf("the work is stored, but the background process failed: see %s", path)
			}
			return nil
		case <-patience:
			return nil
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// owner says who runs the space's work, without opening it. The PID is zero if nobody does.
func (inv *Invocation) owner() local.Owner { return inv.home.Owner(inv.space) }

func (inv *Invocation) hasOwner() bool { return inv.owner().PID != 0 }

// continueInBackground sees to it that some process carries the space's work on.
func (inv *Invocation) continueInBackground() error {
	if inv.url != "" || inv.owner().Serving {
		return nil
	}
	if err := inv.link.Close(); err != nil {
		return err
	}
	return inv.startWorker()
}
