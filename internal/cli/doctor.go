//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/cli/screen"
	"github.com/perdure/perdure/model"
)

// finding is the outcome of one check. Its status is ok, warning or failed, and the detail of
// the last two says what to do.
type finding struct {
	Check  string `json:"check"`
	Status string `json:"status"`
	Detail string `json:"detail"`
}

func found(check, detail string, err error) finding {
	if err != nil {
		return finding{check, "failed", err.Error()}
	}
	return finding{check, "ok", detail}
}

func doctorCommand(inv *Invocation) *cobra.Command {
	cmd := &cobra.Command{
		Use: "doctor", Short: "Try the model, the sandbox, the runner and the MCP servers", Args: cobra.NoArgs,
		Long: "Try the settings, the model (with one short request), the sandbox or the runner, and the MCP servers, and say how to fix each.",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			inv.examine(cmd.Context(), func(f finding) {
				if f.Status == "failed" {
					err = &exitError{status: exitFailed}
				}
				if inv.json {
					err = cmp.Or(inv.report(f), err)
					return
				}
				mark := map[string]string{
					"ok": inv.out.Paint(screen.Green, "✓"), "warning": inv.out.Paint(screen.Yellow, "!"), "failed": inv.out.Paint(screen.Red, "✗"),
				}
				inv.out.Print(fmt.Sprintf("%s %-10s %s", mark[f.Status], screen.Safe(f.Check), screen.Safe(f.Detail)))
			})
			return err
		},
	}
	inv.AgentFlags(cmd)
	return cmd
}

func (inv *Invocation) examine(ctx context.Context, report func(finding)) {
	if err := inv.load(); err != nil {
		report(found("settings", "", err))
		return
	}
	report(found("settings", cmp.Or(strings.Join(inv.config.Files, ", "), "no file; "+inv.program.Name+" init writes one"), nil))
	for _, path := range inv.config.Ignored {
		report(finding{"settings", "warning", path + " is ignored. Read it, then run: " + inv.program.Name + " trust"})
	}
	if inv.url != "" {
		report(inv.examineServer(ctx))
	} else {
		_, err := inv.home.Token()
		if err == nil {
			_, err = inv.home.Wake(ctx, inv.space)
		}
		if err != nil {
			err = fmt.Errorf("%w; PERDURE_HOME chooses another folder", err)
		}
		report(found("storage", string(inv.home), err))
		report(inv.examineModel(ctx))
		report(inv.examineWorkspace(ctx))
	}
	servers, err := inv.inspectServers(ctx, nil)
	if err != nil {
		report(found("mcp", "", err))
	}
	for _, s := range servers {
		f := found("mcp "+s.Name, fmt.Sprintf("%s, %d tools", cmp.Or(s.Server, s.Transport), len(s.Tools)), nil)
		if s.Problem != "" {
			f.Status, f.Detail = "failed", s.Problem
		}
		report(f)
	}
}

func (inv *Invocation) examineServer(ctx context.Context) finding {
	var space struct {
		Model string
		Error string `json:"model_error"`
	}
	c, err := inv.connect(reading)
	if err == nil {
		err = c.Get(ctx, "", &space)
	}
	if space.Error != "" {
		err = errors.New("on the server, " + space.Error)
	}
	return found("server", inv.url+" runs "+space.Model, err)
}

func (inv *Invocation) examineModel(ctx context.Context) finding {
	agent, err := inv.agent()
	if err != nil {
		return found("model", "", err)
	}
	m, err := inv.harness.Model(cmp.Or(inv.model, agent.Model))
	if err != nil {
		return found("model", "", err)
	}
	ctx, cancel := context.WithTimeout(fetch.WithClient(ctx, nethttp.NewClient(nethttp.Options{})), 2*time.Minute)
	defer cancel()
	history := new(model.History)
	history.Add(model.Message{Role: model.User, Text: "Answer with one word: ready"})
	if _, err := m.Stream(ctx, &model.Request{History: history}, nil); err != nil {
		return found("model", "", fmt.Errorf("%w; check the model's name (%s models), its key and its base URL", err, inv.program.Name))
	}
	return found("model", fmt.Sprintf("%s answers; its context window is taken as %d tokens", m.Info().ID, m.Info().ContextWindow), nil)
}

func (inv *Invocation) examineWorkspace(ctx context.Context) finding {
	weakness, err := inv.probeWorkspace(ctx)
	check, detail := "sandbox", "commands are confined to "+inv.dir
	if address := inv.getenv("PERDURE_RUNNER_URL"); address != "" {
		check, detail = "runner", address+" answers"
	}
	if weakness != "" && err == nil {
		return finding{check, "warning", weakness}
	}
	return found(check, detail, err)
}
