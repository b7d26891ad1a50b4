//go:build !wasip1

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/config"
	"github.com/perdure/perdure/internal/cli/local"
)

const settingsTemplate = `# Settings for Perdure. Flags and environment variables win over this file.
# ${NAME} stands for a variable. Keep keys out of this file.

[model]
%s
%s

# [budget]  # for each run
# turns = 200
# usd = 5.0

# [sandbox]  # what commands may reach besides the workspace
# network = true
# read = ["~/go/pkg/mod"]

# [[approvals]]  # the first rule that matches wins
# tool = "bash"
# args = { command = "git push*" }
# action = "ask"
`

const keysTemplate = `# Keys for Perdure. No agent can read this folder.
# OPENAI_API_KEY=
# ANTHROPIC_API_KEY=
`

func initCommand(inv *Invocation) *cobra.Command {
	var user bool
	var id, baseURL string
	cmd := &cobra.Command{
		Use: "init", Short: "Write a perdure.toml to start from", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			path, err := inv.settingsFile(user)
			if err != nil {
				return err
			}
			if _, err := os.Lstat(path); err == nil {
				return fmt.Errorf("%s is there already", path)
			}
			line := func(key, value, example string) string {
				if value == "" {
					return fmt.Sprintf("# %s = %s", key, example)
				}
				return fmt.Sprintf("%s = %q", key, value)
			}
			id = cmp.Or(id, os.Getenv("PERDURE_MODEL"))
			text := fmt.Sprintf(settingsTemplate,
				line("id", id, `"anthropic/NAME"  # or openai/NAME, or openai-compatible/NAME with a base_url`),
				line("base_url", baseURL, `"http://127.0.0.1:8080/v1"`))
			keys := inv.home.Path(config.DotEnv)
			if _, err := os.Stat(keys); errors.Is(err, fs.ErrNotExist) {
				if err := local.WriteFile(keys, []byte(keysTemplate)); err != nil {
					return err
				}
			}
			if err := config.Append(inv.home, path, text); err != nil {
				return err
			}
			lines := []string{"Wrote " + path + "."}
			if id == "" && user {
				lines = append(lines, "Name a model there.")
			} else if id == "" {
				lines = append(lines, "Name a model there, then run: "+inv.program.Name+" trust")
			}
			return inv.report(object{"file": path, "keys": keys},
				append(lines, "Keys go in the environment or in "+keys, "To try it all: "+inv.program.Name+" doctor")...)
		},
	}
	cmd.Flags().StringVar(&id, "model", "", "the model, as `PROVIDER/NAME` (default: PERDURE_MODEL)")
	cmd.Flags().StringVar(&baseURL, "base-url", "", "the `URL` of the model's server, such as http://127.0.0.1:8080/v1")
	userFlag(cmd, &user)
	return cmd
}

func userFlag(cmd *cobra.Command, user *bool) {
	cmd.Flags().BoolVar(user, "user", false, "write your own settings, for every workspace, not the workspace's")
}

// settingsFile is the perdure.toml that a command changes.
func (inv *Invocation) settingsFile(user bool) (string, error) {
	switch err := inv.findHome(); {
	case err != nil:
		return "", err
	case user:
		return inv.home.Path(config.TOML), nil
	case len(inv.configs) > 0:
		return filepath.Abs(inv.configs[len(inv.configs)-1])
	}
	return filepath.Join(inv.dir, config.TOML), nil
}
