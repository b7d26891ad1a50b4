//go:build !wasip1

package devserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/perdure/perdure/browser"
	"github.com/perdure/perdure/workers"
)

const startTimeout = 2 * time.Minute

// startWorker runs a module under wrangler dev, and returns once it listens.
func (s *server) startWorker(ctx context.Context, module []byte) (*process, error) {
	// Each start has a fresh folder, since a killed wrangler leaves its bundles behind.
	dir := s.State.Path("worker")
	if err := errors.Join(os.RemoveAll(dir), workers.Write(dir, workers.Options{Module: module, UI: browser.UI()})); err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(s.Listen)
	if err != nil {
		return nil, err
	}
	cmd := s.wrangler.command(context.WithoutCancel(ctx), "dev", "--ip="+host, "--port="+port, "--inspector-port=0",
		"--persist-to="+s.State.Path("spaces"), "--show-interactive-dev-session=false")
	cmd.Dir = dir
	// The settings go in the environment, so that no key is written to disk. The explorer would show
	// every space to a caller with no token.
	cmd.Env = append(cmd.Env, "CLOUDFLARE_INCLUDE_PROCESS_ENV=true", "X_LOCAL_EXPLORER=false", "WRANGLER_REGISTRY_PATH="+filepath.Join(dir, ".registry"))
	for name, value := range s.Vars {
		if value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	ready, listening := make(chan struct{}), false
	p, err := start(cmd, func(line string) {
		switch {
		case !listening && strings.Contains(line, "Ready on "):
			listening = true
			close(ready)
		case listening && strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "[wrangler:info]"): // one for each request
			s.Note("%s", line)
		}
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-ready:
		return p, nil
	case <-ctx.Done():
	case <-p.exited:
	case <-time.After(startTimeout):
	}
	p.stop()
	return nil, fmt.Errorf("wrangler did not start:\n%s", p.lastLines())
}
