//go:build !wasip1

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/config"
	"github.com/perdure/perdure/tools/skills"
)

func skillsCommand(inv *Invocation) *cobra.Command {
	var archived bool
	show := func(cmd *cobra.Command, _ []string) error { return inv.listSkills(cmd.Context(), archived) }
	cmd := &cobra.Command{Use: "skills", Short: "Show and look after the agent's skills", Args: cobra.NoArgs, RunE: show}
	listing := &cobra.Command{Use: "list", Short: "List the skills", Args: cobra.NoArgs, RunE: show}
	for _, c := range []*cobra.Command{cmd, listing} {
		c.Flags().BoolVarP(&archived, "all", "a", false, "include archived skills")
	}
	cmd.AddCommand(listing, &cobra.Command{
		Use: "show NAME", Short: "Print a skill and its versions", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return inv.showSkill(cmd.Context(), args[0]) },
	}, &cobra.Command{
		Use: "add FILE", Short: "Store a SKILL.md in the space, or a new version of it", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if isFolder(args[0]) {
				args[0] = filepath.Join(args[0], "SKILL.md")
			}
			text, err := os.ReadFile(args[0])
			if err == nil {
				text, err = config.Decode(text)
			}
			if err != nil {
				return err
			}
			return inv.changeSkill(cmd.Context(), "save", skills.Draft{Text: string(text)})
		},
	}, &cobra.Command{
		Use: "rollback NAME VERSION", Short: "Go back to an earlier version", Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			version, err := strconv.Atoi(args[1])
			if err != nil {
				return usage("a version is a number, not %q", args[1])
			}
			return inv.changeSkill(cmd.Context(), "rollback", skills.Request{Name: args[0], Version: version})
		},
	})
	for _, action := range []struct {
		name, help, endpoint string
		request              skills.Request
	}{
		{"pin", "Keep a skill from going stale, and from the agent's changes", "pin", skills.Request{Pinned: true}},
		{"unpin", "Undo pin", "pin", skills.Request{}},
		{"archive", "Stop offering a skill", "archive", skills.Request{Archived: true}},
		{"restore", "Undo archive", "archive", skills.Request{}},
	} {
		cmd.AddCommand(&cobra.Command{
			Use: action.name + " NAME", Short: action.help, Args: cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				action.request.Name = args[0]
				return inv.changeSkill(cmd.Context(), action.endpoint, action.request)
			},
		})
	}
	return cmd
}

func (inv *Invocation) readSkills(ctx context.Context, endpoint string, request skills.Request, out any) (err error) {
	if request.Folder, err = inv.localFolder(); err != nil {
		return err
	}
	return inv.request(ctx, writing, "skills", endpoint, request, out)
}

func (inv *Invocation) listSkills(ctx context.Context, archived bool) error {
	var all skills.List
	if err := inv.readSkills(ctx, "list", skills.Request{Archived: archived}, &all); err != nil {
		return err
	}
	for _, problem := range all.Problems {
		inv.progress.Note("%s", problem)
	}
	return list(inv, all.Skills, "There is no skill.", "NAME SOURCE STATE USES DESCRIPTION", func(s skills.Skill) []string {
		state := "offered"
		switch {
		case s.Archived:
			state = "archived"
		case s.Shadowed:
			state = "shadowed"
		case s.Pinned:
			state = "pinned"
		}
		return []string{s.Name, string(s.Source), state, strconv.Itoa(s.Uses), s.Description}
	})
}

func (inv *Invocation) showSkill(ctx context.Context, name string) error {
	var s skills.Detail
	if err := inv.readSkills(ctx, "get", skills.Request{Name: name}, &s); err != nil {
		return err
	}
	lines := []string{s.Name + ": " + s.Description}
	for _, v := range s.Versions {
		lines = append(lines, fmt.Sprintf("  version %d, by the %s, %s %s", v.Version, v.Origin, when(v.Created), v.Note))
	}
	return inv.report(s, append(lines, "", s.Body)...)
}

func (inv *Invocation) changeSkill(ctx context.Context, endpoint string, in any) error {
	var out json.RawMessage
	if err := inv.request(ctx, writing, "skills", endpoint, in, &out); err != nil {
		return err
	}
	return inv.report(out, "Stored.")
}
