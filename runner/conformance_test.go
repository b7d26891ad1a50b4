//go:build linux

package runner_test

import (
	"testing"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/env/envtest"
	"github.com/perdure/perdure/runner"
)

var levels = []string{"full", "reduced", "none"}

func TestConformanceInProcess(t *testing.T) {
	for _, level := range levels {
		t.Run(level, func(t *testing.T) {
			t.Parallel()
			envtest.Run(t.Context(), t, true, func(t *testing.T) env.Env {
				config := newConfig(t)
				config.Sandbox = level
				return open(t, config)
			})
		})
	}
}

func TestConformanceOverHTTP(t *testing.T) {
	t.Parallel()
	e := connect(t, serve(t, open(t, runner.Config{Root: t.TempDir()}), runner.ServeConfig{}))
	envtest.Run(withHTTP(t), t, true, func(*testing.T) env.Env { return e })
}
