//go:build !wasip1

package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/internal/cli/config"
)

func trustCommand(inv *Invocation) *cobra.Command {
	var revoke bool
	cmd := &cobra.Command{
		Use: "trust [FILE...]", Short: "Let the workspace's perdure.toml and .env take effect as they are now",
		Long: `Let the workspace's perdure.toml and .env take effect, until they next change. The agent can write
to its workspace, and these files grant access and name programs to start, so read them first.`,
		RunE: func(_ *cobra.Command, args []string) error {
			if err := inv.findHome(); err != nil {
				return err
			}
			paths := absolute(args)
			if len(args) == 0 {
				paths = []string{filepath.Join(inv.dir, config.TOML), filepath.Join(inv.dir, config.DotEnv)}
			}
			found := false
			for _, path := range paths {
				err := inv.trust(path, revoke)
				if len(args) > 0 || !errors.Is(err, fs.ErrNotExist) {
					if found = true; err != nil {
						return err
					}
				}
			}
			if !found {
				return fmt.Errorf("%s has no %s or %s", inv.dir, config.TOML, config.DotEnv)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&revoke, "revoke", false, "take the trust back")
	return cmd
}

func (inv *Invocation) trust(path string, revoke bool) error {
	if revoke {
		if err := config.Distrust(inv.home, path); err != nil {
			return err
		}
		return inv.report(object{"file": path, "trusted": false}, "Not trusted: "+path)
	}
	shown, err := config.Trust(inv.home, path)
	if err != nil {
		return err
	}
	inv.progress.Note("%s", strings.TrimSpace(shown))
	return inv.report(object{"file": path, "trusted": true}, "Trusted: "+path)
}
