//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/remote"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/cli/client"
	"github.com/perdure/perdure/internal/cli/local"
)

// checkReady says what to set, before the space is opened: opening it resumes runs, which would fail
// for want of the same thing. A server that owns the space has keys of its own.
func (inv *Invocation) checkReady(modelID string) error {
	if err := inv.load(); err != nil || inv.url != "" {
		return err
	}
	agent, err := inv.agent()
	if err != nil {
		return err
	}
	modelID = cmp.Or(inv.model, modelID, agent.Model)
	if inv.Module != "" && cmp.Or(modelID, inv.setting("PERDURE_MODEL")) == "" {
		return inv.checkKeys() // a module may name its own model
	}
	if _, err = inv.harness.Model(modelID); err != nil && !inv.owner().Serving {
		return err
	}
	return inv.checkKeys()
}

func usesWorkspace(agent core.Agent) bool {
	tools := slices.Clone(agent.Tools)
	for _, x := range agent.Extensions {
		tools = append(tools, x.Tools...)
	}
	return slices.ContainsFunc(tools, func(t core.Tool) bool { return t.Shell || t.Replay == core.Reattach })
}

// checkWorkspace fails if tools could not act, and warns of a weak sandbox.
func (inv *Invocation) checkWorkspace(ctx context.Context) error {
	agent, err := inv.agent()
	if err != nil || !usesWorkspace(agent) {
		return err
	}
	weakness, err := inv.probeWorkspace(ctx)
	if weakness != "" {
		inv.noteOnce("%s", weakness)
	}
	return err
}

func (inv *Invocation) probeWorkspace(ctx context.Context) (weakness string, err error) {
	folders, err := inv.folders()
	if err != nil {
		return "", err
	}
	if folders.Remote != nil {
		config := inv.runnerConfig()
		config.Outage, config.Idle = 3*time.Second, 10*time.Second
		impatient, _ := remote.New(config) // folders has checked it
		info, err := impatient.Info(fetch.WithClient(ctx, nethttp.NewClient(nethttp.Options{})))
		if errors.Is(err, env.ErrUnreachable) {
			err = fmt.Errorf("%w; start it with %s runner, or correct PERDURE_RUNNER_URL", err, inv.program.Name)
		} else if err == nil && info.Shell && info.Sandbox != env.SandboxFull {
			weakness = fmt.Sprintf("The runner's sandbox is at the level %q. It said why when it started.", info.Sandbox)
		}
		return weakness, err
	}
	// Trying the sandbox out starts a process, so the runner that will be used does it, once.
	trying := folders
	if inv.link != nil {
		if owned := inv.link.Owned(); owned != nil {
			trying = owned.Folders
		}
	}
	r, err := trying.Runner(folders.Default)
	if err != nil {
		return "", err
	}
	return r.Weakness(), folders.Close()
}

// checkOwner keeps work from going to a process that runs another agent.
func (inv *Invocation) checkOwner(ctx context.Context) error {
	owner, err := inv.link.Owner(ctx)
	switch self := inv.self(); {
	case err != nil:
		return err
	case owner.Agent != self.Agent && (inv.Module != "" || inv.program.Name != Stock || !owner.Serving):
		return fmt.Errorf("process %d has the space %s open with the agent %s: choose another with --space", owner.PID, inv.space, owner.Agent)
	case owner.Settings != self.Settings:
		inv.noteOnce("Process %d has this space open, so its keys, endpoints, MCP servers and rules apply. For your own, use another --space.", owner.PID)
	}
	return nil
}

// submit sends a message to a conversation that works here, with the settings of this command.
func (inv *Invocation) submit(ctx context.Context, c *client.Client, name string, in core.Input) (id string, err error) {
	send := func() error {
		if err := inv.bind(ctx, c, name); err != nil {
			return err
		}
		id, err = c.Send(ctx, name, in)
		return err
	}
	if inv.url != "" {
		err = send()
	} else if err = inv.checkOwner(ctx); err == nil {
		err = inv.link.Exclusively(ctx, send) // or another folder's command could come between the two
	}
	return id, err
}

// bind stores in the conversation what must hold whichever process runs it: its folder, model, rules
// and budget. A conversation that is at work keeps those it has.
func (inv *Invocation) bind(ctx context.Context, c *client.Client, name string) error {
	if inv.url != "" && inv.model == "" && !inv.tailoring.changesSettings() {
		return nil
	}
	info, err := c.Conversation(ctx, name)
	if err != nil && !client.Is(err, "not_found") {
		return err
	}
	want := info.Settings
	inv.tailoring.apply(&want)
	if want.Model = cmp.Or(inv.model, want.Model); inv.url == "" {
		if want, err = inv.ownSettings(want); err != nil {
			return err
		}
		was, now := inv.describeFolder(info.Settings.Folder), inv.describeFolder(want.Folder)
		switch moved := info.Settings.Folder != "" && was != now; {
		case atWork(info) && moved:
			return fmt.Errorf("the conversation %s is at work in %s, not in %s: follow it with %s", name, was, now, inv.hint("resume", name))
		case atWork(info):
			want = info.Settings // but for what this command's flags ask of it
			inv.tailoring.apply(&want)
			return putSettings(ctx, c, info, name, want)
		case moved && info.LastEntry > 0:
			inv.progress.Note("The conversation worked in %s, and now works in %s.", was, now)
		}
		if err := inv.checkWorkspace(ctx); err != nil {
			return err
		}
	}
	return putSettings(ctx, c, info, name, want)
}

func putSettings(ctx context.Context, c *client.Client, info core.ConversationInfo, name string, want core.Settings) error {
	if reflect.DeepEqual(want, info.Settings) {
		return nil
	}
	return c.Call(ctx, "PUT", client.Path("conversations", name, "settings"), want, nil)
}

func (inv *Invocation) ownSettings(s core.Settings) (core.Settings, error) {
	agent, err := inv.agent()
	if err != nil {
		return s, err
	}
	if agent.Model == "" && inv.Module == "" {
		s.Model = cmp.Or(inv.setting("PERDURE_MODEL"), s.Model)
	}
	s.Approvals, s.Budget = inv.config.Approvals, inv.config.Budget
	s.Folder, err = inv.folderName()
	return s, err
}

func atWork(info core.ConversationInfo) bool {
	return info.ID != "" && (info.Status != core.Idle || len(info.Queue) > 0)
}

func (inv *Invocation) describeFolder(name string) string {
	switch f, ok := inv.home.Folder(name); {
	case ok:
		return f.Path
	case name == local.OnRunner:
		return "a remote runner"
	case name == "":
		return ""
	}
	return "a folder on another machine"
}
