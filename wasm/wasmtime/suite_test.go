//go:build linux

package wasmtime_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/e2e"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/wasm/host"
	"github.com/perdure/perdure/wasm/wasmtime"
)

// TestMain is also the server that the host suite starts and kills.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "serve" {
		log.Fatal(serve(os.Args[2], os.Args[3]))
	}
	m.Run()
}

func serve(address, module string) error {
	vars := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	h, err := wasmtime.Open(context.Background(), host.Options{
		Module: module, Dir: "spaces", CacheDir: "cache", Vars: vars, Origins: []string{vars["OPENAI_BASE_URL"], vars["PERDURE_RUNNER_URL"]},
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	if err := h.Resume(context.Background()); err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	return http.Serve(listener, nethttp.Handler(h))
}

func TestHostSuite(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	e2e.Run(t, e2e.Kind{Name: "wasmtime", Config: func(_, module string) hosttest.Config {
		return hosttest.Config{Kind: hosttest.Program, Command: []string{self, "serve", hosttest.Address, module}}
	}})
}
