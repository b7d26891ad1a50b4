//go:build !wasip1

package local

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/envwire"
	"github.com/perdure/perdure/runner"
)

// RunnerURL is the address of the runners in this process. No socket is behind it. Native agents
// and modules store the same one, so either can pick up a command that the other started.
const RunnerURL = "http://localhost:0"

// Client returns a client for a module, which has no files of its own. Its requests to [RunnerURL]
// reach the folders, with this token, and all others go to next.
func (f *Folders) Client(token string, next fetch.Client) fetch.Client {
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		find := f.Runner
		if req.URL.Path == envwire.PathRelease || req.URL.Path == envwire.PathCancel {
			find = f.journalKeeper
		}
		var handler http.Handler
		r, err := find(req.Header.Get(envwire.FolderHeader))
		if err == nil {
			handler, err = r.Handler(runner.ServeConfig{Token: token})
		}
		if err != nil { // as a runner's own last frame, so that the module learns the reason
			_ = json.NewEncoder(w).Encode(envwire.Frame{Done: true, Error: envwire.Encode(err)}) // it may have gone
			return
		}
		handler.ServeHTTP(w, req)
	})}
	inside := nethttp.NewClient(nethttp.Options{Dial: func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		_ = server.Serve(&oneConn{far, far.LocalAddr()}) // it returns at its second Accept
		return near, nil
	}})
	return fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
		if strings.HasPrefix(req.URL, RunnerURL+"/") {
			return inside.Do(ctx, req)
		}
		return next.Do(ctx, req)
	})
}

// oneConn is a listener that accepts one connection, which it already has.
type oneConn struct {
	conn net.Conn
	addr net.Addr
}

func (l *oneConn) Accept() (net.Conn, error) {
	conn := l.conn
	if l.conn = nil; conn == nil {
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }
