//go:build !wasip1

package enginetest

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
	"github.com/perdure/perdure/wasm/host"
)

// An instance panics, exits, traps, spins or runs out of memory. The call in progress fails with
// the real cause, the next one gets a fresh instance, and another space notices nothing.
func (s suite) failures(t *testing.T) {
	const endless = "SELECT (WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM n) SELECT count(*) FROM n)"
	patient, hasty := s.open(t, host.Options{}), s.open(t, host.Options{MaxStep: time.Second})
	patient.get("bystander/who")
	for _, f := range []struct {
		client
		action, cause string
	}{
		{patient, "unknown", "panic: no action unknown"},
		{patient, "exit", "exited with status 3"},
		{patient, "trap", "out of bounds memory access"},
		{patient, "hoard", "out of memory"},
		{patient, "sql" + arg("SELECT length(randomblob(500000000))"), "out of memory"},
		{hasty, "spin", "ran for over 1s"},
		{hasty, "recurse", "ran for over 1s"},
		{hasty, "sql" + arg(endless), "SQL ran for over 1s"},
	} {
		f.fails("a/"+f.action, 500, f.cause)
		require.Equal(t, "release-one a 1", f.get("a/who"))
	}
	require.Equal(t, "release-one bystander 2", patient.get("bystander/who"))
}

func (s suite) recovery(t *testing.T) {
	service := newService(t)
	c := s.open(t, host.Options{Origins: []string{service.url}})
	job := c.get("a/start" + arg(service.url))
	service.called(t)
	c.fails("a/exit", 500, "exited")
	service.called(t) <- "the second answer" // with no request to bring the space back
	require.Equal(t, "release-one got the second answer", c.get("a/result"+arg(job)))
}

// claim tries for the space's file as a native program would.
func (c client) claim(space string) error {
	store, err := sqlite.Open(sqlite.PathIn(c.options.Dir, space), sqlite.Options{})
	require.NoError(c.t, err)
	defer func() { require.NoError(c.t, store.Close()) }()
	_, err = store.Claim(c.t.Context(), storage.Claim{Owner: "native"})
	return err
}

func (s suite) sleeping(t *testing.T) {
	service := newService(t)
	c := s.open(t, host.Options{Origins: []string{service.url}, IdleTime: 10 * time.Millisecond})
	c.get("long/start" + arg(service.url) + "&n=3600000")
	require.Eventually(t, func() bool { return c.claim("long") == nil }, patience, 10*time.Millisecond)

	job := c.get("short/start" + arg(service.url) + "&n=300")
	reply := service.called(t)
	require.ErrorIs(t, c.claim("short"), storage.ErrOwned)
	reply <- "an answer"
	require.Equal(t, "release-one got an answer", c.get("short/result"+arg(job)))

	// A long poll is held by the host alone, and answered by the instance that the timer brings.
	job = c.get("polled/start" + arg(service.url) + "&n=900")
	result := make(chan answer)
	go func() { result <- c.send("polled/result"+arg(job)+"&wait=60", nil) }()
	service.called(t) <- "a late answer"
	require.Equal(t, answer{200, "release-one got a late answer"}, <-result)
}

func (s suite) resuming(t *testing.T) {
	service := newService(t)
	first := s.open(t, host.Options{Origins: []string{service.url}})
	job := first.get("A/start" + arg(service.url))
	service.called(t)
	require.NoError(t, first.Close())
	first.fails("A/who", 503, "shutting down")
	damaged := filepath.Join(first.options.Dir, "0.db")
	require.NoError(t, os.WriteFile(damaged, bytes.Repeat([]byte("notes "), 100), 0o600))
	t.Cleanup(func() { require.NoError(t, os.Remove(damaged)) }) // before the folder is checked

	second := s.open(t, first.options)
	require.ErrorIs(t, second.Resume(t.Context()), storage.ErrDamaged)
	service.called(t) <- "an answer"
	require.Equal(t, "release-one got an answer", second.get("A/result"+arg(job)))
}

func (s suite) swapping(t *testing.T) {
	wasm, err := os.ReadFile(s.module)
	require.NoError(t, err)
	service, path := newService(t), filepath.Join(t.TempDir(), "agent.wasm")
	require.NoError(t, os.WriteFile(path, wasm, 0o600))
	c := s.open(t, host.Options{Module: path, Origins: []string{service.url}})
	job := c.get("a/start" + arg(service.url))
	service.called(t)

	require.NoError(t, os.WriteFile(path, wasm[:len(wasm)/2], 0o600))
	require.Equal(t, "release-one a 2", c.get("a/who"), "a half-written file changes nothing")

	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(wasm, []byte("release-one"), []byte("release-two")), 0o600))
	require.Equal(t, "release-two b 1", c.get("b/who"))
	service.called(t) <- "an answer"
	require.Equal(t, "release-two got an answer", c.get("a/result"+arg(job)))
}

func (s suite) crowding(t *testing.T) {
	service := newService(t)
	c := s.open(t, host.Options{Origins: []string{service.url}, MaxInstances: 1})
	job := c.get("a/start" + arg(service.url))
	reply := service.called(t)
	c.fails("b/who", 503, "1 spaces at work")
	reply <- "an answer"
	c.get("a/result" + arg(job))
	require.Eventually(t, func() bool { return c.send("b/who", nil).status == 200 }, patience, 10*time.Millisecond)
}
