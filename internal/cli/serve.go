//go:build !wasip1

package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/perdure/perdure/browser"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/harness"
	"github.com/perdure/perdure/runner"
)

func serveCommand(inv *Invocation) *cobra.Command {
	var config runner.ServeConfig
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve the HTTP API and the web UI, and keep schedules firing", Args: cobra.NoArgs,
		Long: `Serve the HTTP API and the web UI for every space of this machine, and resume their work when it
is due. The URL is printed when the server is ready. Callers need the token in PERDURE_TOKEN or,
if that is not set, the one in the file "token" in PERDURE_HOME.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return inv.Serve(cmd.Context(), config, nil)
		},
	}
	listenFlags(cmd, &config, "127.0.0.1:8700")
	inv.AgentFlags(cmd)
	return cmd
}

// Serve answers requests until ctx ends. Open, if not nil, is given a link that signs in to the web UI.
// It works once, since other users of the machine can read it in a browser's arguments.
func (inv *Invocation) Serve(ctx context.Context, config runner.ServeConfig, open func(link string)) (err error) {
	if inv.url != "" {
		return usage("a server runs its spaces itself, and takes no --url")
	}
	if err := inv.load(); err != nil {
		return err
	}
	listener, address, err := listen(&config)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // the server has, unless it never started
	if inv.vars["PERDURE_TOKEN"], err = inv.token(); err != nil {
		return err
	}
	inv.vars["PERDURE_HOSTS"] = strings.Join(append(config.Hosts, inv.getenv("PERDURE_HOSTS")), ",")
	inv.vars["PERDURE_ORIGINS"] = strings.Join(append(config.Origins, inv.getenv("PERDURE_ORIGINS")), ",")
	inv.url, inv.harness = "", harness.New(inv.program.Definition, inv.getenv)
	if err := inv.checkReady(""); err != nil {
		return err
	}
	if inv.getenv("PERDURE_RUNNER_URL") == "" { // a remote runner may come up later
		if config.TLSKey != "" && local.Within(inv.dir, absolute([]string{config.TLSKey})[0]) {
			return fmt.Errorf("the agent could read %s in its workspace: keep the key elsewhere, or pass --workspace", config.TLSKey)
		}
		if err := inv.checkWorkspace(ctx); err != nil { // conversations of other folders can still be served
			inv.progress.Note("New conversations will have no files or shell: %v", err)
		}
	}
	spaces, err := inv.openSpaces(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, spaces.close()) }()
	signIn := "/#" + url.Values{"token": {inv.getenv("PERDURE_TOKEN")}, "space": {inv.space}}.Encode()
	ticket := "/sign-in/" + rand.Text()
	server := &http.Server{
		Handler:           redirectOnce(ticket, signIn, browser.Handler(nethttp.Handler(spaces))),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(inv.log.Handler(), slog.LevelDebug),
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	if inv.progress.Terminal { // the link holds the token, which must not reach a log
		inv.progress.Note("The web UI: %s", address+signIn)
	} else if inv.config.Getenv("PERDURE_TOKEN") == "" {
		inv.progress.Note("PERDURE_TOKEN is not set, so the token is the one in %s", inv.home.Path("token"))
	}
	if err := inv.report(map[string]string{"url": address}, address); err != nil {
		return err
	}
	if open != nil {
		open(address + ticket)
	}
	for scans := time.Tick(scanInterval); ; {
		spaces.resumeDue(ctx)
		select {
		case <-ctx.Done():
			return nil
		case err := <-failed:
			return err
		case <-scans:
		}
	}
}

func redirectOnce(from, to string, next http.Handler) http.Handler {
	var used atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if subtle.ConstantTimeCompare([]byte(req.URL.Path), []byte(from)) == 1 && !used.Swap(true) {
			http.Redirect(w, req, to, http.StatusSeeOther)
			return
		}
		next.ServeHTTP(w, req)
	})
}

// listen adds to the config the names under which the server is reached.
func listen(config *runner.ServeConfig) (listener net.Listener, address string, err error) {
	host, port, err := net.SplitHostPort(config.Listen)
	if err != nil {
		return nil, "", usage("--listen looks like 127.0.0.1:8700: %w", err)
	}
	host = cmp.Or(host, "127.0.0.1")
	at, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return nil, "", err
	}
	config.Hosts = append(config.Hosts, host)
	var secure *tls.Config
	if config.TLSCert != "" || config.TLSKey != "" {
		certificate, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
		if err != nil {
			return nil, "", fmt.Errorf("cannot load the TLS certificate and key: %w", err)
		}
		config.Hosts = append(config.Hosts, certificate.Leaf.DNSNames...)
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	} else if !at.IP.IsLoopback() && !config.AllowPlainHTTP {
		return nil, "", fmt.Errorf("%s is beyond loopback: pass --tls-cert and --tls-key, or --plain-http behind a proxy", config.Listen)
	}
	if listener, err = net.Listen("tcp", at.String()); err != nil {
		return nil, "", err
	}
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	if secure != nil {
		return tls.NewListener(listener, secure), "https://" + net.JoinHostPort(host, port), nil
	}
	return listener, "http://" + net.JoinHostPort(host, port), nil
}
