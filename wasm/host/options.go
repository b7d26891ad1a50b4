//go:build !wasip1

package host

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
)

// Options configures a [Host]. Dir and one of Module and Wasm are required.
type Options struct {
	// Module is the path of the agent's module. If the file is replaced, the next request or wake
	// moves every space to the new code with its work intact.
	Module string
	// Wasm is the module itself, for a program that embeds it.
	Wasm []byte
	// Dir holds a SQLite file for each space, named as storage/sqlite names them.
	Dir string
	// CacheDir keeps compiled code between runs, and must be as trusted as the program itself.
	// If it is empty, every start compiles.
	CacheDir string

	// Vars are the agent's settings, such as PERDURE_MODEL. The module sees no others.
	Vars map[string]string
	// Origins are where the module may send requests, each a URL of which the scheme, host and port
	// count, or "*" for anywhere. With none, it has no network.
	Origins []string
	// Client sends those requests. The default uses the network.
	Client fetch.Client
	// Ports are further functions that the module may call, by name. Each call has its own goroutine.
	Ports map[string]Port

	// MaxMemory caps each instance's memory in bytes; 1 GiB if zero.
	MaxMemory int64
	// MaxStep is how long an instance may compute without waiting for anything; 30 s if zero.
	MaxStep time.Duration
	// MaxInstances is how many spaces may be open at once; 256 if zero. Past it, an idle space makes
	// way, or else the request gets a 503.
	MaxInstances int
	// IdleTime is how long a space with nothing to do stays open and owned; 1 minute if zero.
	IdleTime time.Duration

	// Logger takes the module's log and its crashes; slog's default if nil.
	Logger *slog.Logger
}

// Port answers one call from a space's module. The context ends if the module gives up or stops.
type Port func(ctx context.Context, space string, payload []byte) ([]byte, error)

func (o Options) withDefaults() (Options, error) {
	switch {
	case (o.Module == "") == (o.Wasm == nil):
		return o, errors.New("a Wasm host needs one of Options.Module and Options.Wasm")
	case o.Dir == "":
		return o, errors.New("a Wasm host needs Options.Dir, the folder for its spaces")
	case o.MaxMemory < 0 || o.MaxStep < 0 || o.MaxInstances < 0 || o.IdleTime < 0:
		return o, errors.New("a Wasm host's limits cannot be negative")
	}
	o.MaxMemory = cmp.Or(o.MaxMemory, 1<<30)
	o.MaxStep = cmp.Or(o.MaxStep, 30*time.Second)
	o.MaxInstances = cmp.Or(o.MaxInstances, 256)
	o.IdleTime = cmp.Or(o.IdleTime, time.Minute)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	if o.Client == nil {
		o.Client = nethttp.NewClient(nethttp.Options{})
	}
	return o, nil
}
