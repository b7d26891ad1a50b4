//go:build !wasip1

package hosttest

import "context"

// T is what these helpers need of *testing.T.
type T interface {
	Helper()
	Context() context.Context
	TempDir() string
	Cleanup(func())
	Failed() bool
	Fatal(args ...any)
	Logf(format string, args ...any)
}

// Module is [Build] for a test.
func Module(t T, pkg string) string {
	t.Helper()
	path, err := Build(pkg)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// New starts a host that is killed when the test ends, and whose output is shown if it fails.
// Dir defaults to a temporary folder.
func New(t T, c Config) *Host {
	t.Helper()
	if c.Dir == "" {
		c.Dir = t.TempDir()
	}
	h, err := Start(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		h.Kill()
		if text := h.Output(); t.Failed() {
			t.Logf("the %s host printed:\n%s", c.Kind, text[max(len(text)-8000, 0):])
		}
	})
	return h
}
