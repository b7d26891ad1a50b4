//go:build !wasip1

package runner

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// ServeConfig says where a runner listens and whom it admits.
type ServeConfig struct {
	// Listen is a host and a port. Port 0 picks one, and no host means loopback.
	Listen string
	// Token must come with every request. Whoever has it can run commands in every workspace.
	Token string
	// Origins lists the web pages that may call, such as https://app.example.com.
	Origins []string
	// Hosts lists the names under which the runner is reached. IP addresses, localhost, the name in
	// Listen and those in the certificate are always admitted.
	Hosts []string
	// TLSCert and TLSKey name PEM files. With them, the runner serves HTTPS.
	TLSCert, TLSKey string
	// AllowPlainHTTP permits listening beyond loopback without TLS.
	AllowPlainHTTP bool
	// Ready, if set, is called with the runner's URL once it accepts connections.
	Ready func(url string)
}

// Serve answers requests until ctx ends, and then returns nil. Commands go on.
func (r *Runner) Serve(ctx context.Context, config ServeConfig) error {
	host, port, err := net.SplitHostPort(config.Listen)
	if err != nil {
		return fmt.Errorf("the address to listen on must look like 127.0.0.1:8700: %w", err)
	}
	if host == "" {
		host = "127.0.0.1"
	}
	address, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(host, port))
	if err != nil {
		return err
	}
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(r.config.Log.Handler(), slog.LevelDebug),
	}
	config.Hosts = append([]string{host}, config.Hosts...)
	scheme, serve := "http", server.Serve
	if config.TLSCert != "" || config.TLSKey != "" {
		certificate, err := tls.LoadX509KeyPair(config.TLSCert, config.TLSKey)
		if err != nil {
			return fmt.Errorf("cannot load the TLS certificate and key: %w", err)
		}
		config.Hosts = append(config.Hosts, certificate.Leaf.DNSNames...)
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
		scheme, serve = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	} else if !address.IP.IsLoopback() && !config.AllowPlainHTTP {
		return fmt.Errorf("%s is beyond loopback: give a TLS certificate and key, or allow plain HTTP explicitly", config.Listen)
	}
	if server.Handler, err = r.Handler(config); err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if config.Ready != nil {
		_, port, _ = net.SplitHostPort(listener.Addr().String())
		config.Ready(scheme + "://" + net.JoinHostPort(host, port))
	}
	if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
