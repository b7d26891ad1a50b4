//go:build linux

package runner_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
)

// BenchmarkTrue compares a plain spawn with the same command through a runner on loopback.
func BenchmarkTrue(b *testing.B) {
	b.Run("spawn", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, exec.Command("/bin/bash", "-c", "true").Run())
		}
	})
	for _, level := range levels {
		b.Run(level, func(b *testing.B) {
			config := newConfig(b)
			config.Sandbox = level
			h := newHarness(b, connect(b, startChild(b, childOrders{Config: config, Listen: "127.0.0.1:0"}).line))
			for b.Loop() {
				h.output("true")
				b.StopTimer()
				h.releaseAll()
				b.StartTimer()
			}
		})
	}
}

// BenchmarkGrep searches the source of Go's standard library to its end, beside ripgrep.
func BenchmarkGrep(b *testing.B) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(b, err)
	source := strings.TrimSpace(string(root)) + "/src"
	h := newHarness(b, open(b, runner.Config{Workspace: source, Journal: b.TempDir()}))
	for _, c := range []struct{ name, pattern string }{
		{"literal", "ErrDeadlineExceeded"},
		{"folded", "(?i)errdeadlineexceeded"},
		{"regexp", `func \(\w+ \*\w+\) Shutdown\(`},
		{"choice", `XXXX[A-Z]|FIXME|deadbeefcafe`},
		{"classes", `[a-z]{12}[0-9]{3}[A-Z]\(`},
	} {
		b.Run(c.name+"/perdure", func(b *testing.B) {
			for b.Loop() {
				result := h.do(h.op(env.Grep{Pattern: c.pattern, Limit: 1000}))
				require.False(b, result.Failed || result.Truncated, "a search that stops early is no measure")
			}
		})
		b.Run(c.name+"/ripgrep", func(b *testing.B) {
			for b.Loop() {
				if out, err := exec.Command("rg", "--hidden", "-n", c.pattern, source).CombinedOutput(); err != nil {
					require.ErrorContains(b, err, "exit status 1", "%s", out) // no match
				}
			}
		})
	}
}
