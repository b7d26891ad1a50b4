// Package nethttp joins package fetch to net/http, for native programs: a client that sends over
// real connections, and an adapter that serves a [fetch.Handler].
package nethttp

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/perdure/perdure/fetch"
)

const (
	// maxIdlePerHost lets a wide fan-out of agents reuse its connections to one provider.
	maxIdlePerHost = 1024
	bufferSize     = 16 << 10
)

// Options configures a [Client]. The zero value suits most uses.
type Options struct {
	// TLS replaces the default TLS settings, for example to trust a runner's own certificate.
	TLS *tls.Config
	// Dial, if set, makes every connection, for example to a Unix socket. No proxy is used then.
	Dial func(ctx context.Context) (net.Conn, error)
}

// Client is a [fetch.Client] over net/http. It takes proxies from the environment, follows no
// redirect, and never repeats a request that may change something once a byte of it has left.
type Client struct{ transport *http.Transport }

// NewClient returns a client with a connection pool of its own.
func NewClient(o Options) *Client {
	if o.Dial != nil {
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return o.Dial(ctx) }
		return &Client{&http.Transport{DialContext: dial, TLSClientConfig: o.TLS.Clone(), DisableKeepAlives: true, DisableCompression: true}}
	}
	dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
	return &Client{&http.Transport{
		Proxy: http.ProxyFromEnvironment,
		DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, addr)
			if err != nil {
				return nil, err
			}
			return bulkConn{conn}, nil
		},
		TLSClientConfig:        o.TLS.Clone(),
		ForceAttemptHTTP2:      true,
		TLSHandshakeTimeout:    30 * time.Second,
		DisableCompression:     true,
		MaxIdleConns:           4 * maxIdlePerHost,
		MaxIdleConnsPerHost:    maxIdlePerHost,
		IdleConnTimeout:        50 * time.Second,
		MaxResponseHeaderBytes: 1 << 20,
		WriteBufferSize:        bufferSize,
		ReadBufferSize:         bufferSize,
	}}
}

// Do sends req.
func (c *Client) Do(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
	out, err := http.NewRequestWithContext(ctx, req.Method, req.URL, req.Body)
	if err != nil {
		return nil, err
	}
	if parts, ok := req.Body.(*fetch.Parts); ok {
		setParts(out, *parts)
	}
	for name, value := range req.Header {
		switch name = strings.ToLower(name); name {
		case "host":
			out.Host = value
		case "idempotency-key", "x-idempotency-key":
			// Under their canonical spelling, these make net/http send a POST again by itself.
			out.Header[name] = []string{value}
		default:
			out.Header.Set(name, value)
		}
	}
	res, err := c.transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	return &fetch.Response{Status: res.StatusCode, Header: fromHTTP(res.Header), Body: res.Body}, nil
}

// CloseIdleConnections closes the connections that no request is using.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }

func fromHTTP(h http.Header) fetch.Header {
	out := make(fetch.Header, len(h)+1)
	for name, values := range h {
		out[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return out
}
