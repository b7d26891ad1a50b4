//go:build !wasip1

package local

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/nethttp"
)

// The owner's socket carries the HTTP API and these two routes.
const (
	pathOwner   = "/owner"
	pathLeave   = "/owner/leave"
	ownerHeader = "perdure-owner"
)

// Backend is an open space.
type Backend struct {
	// Handler serves the HTTP API, to callers that have Token.
	Handler fetch.Handler
	Token   string
	// Space is nil if a module has it.
	Space *core.Space
	// Folders is where its tools act.
	Folders *Folders
	// Drain, if not nil, waits for the calls that closing would cut short for good.
	Drain func()
	Close func() error
}

// Owner describes the process that runs a space's work.
type Owner struct {
	PID int `json:"pid"`
	// Agent names its program or module.
	Agent string `json:"agent"`
	// Settings is a digest of those that hold for the whole space.
	Settings string `json:"settings"`
	// Serving is true for a server, which never steps down.
	Serving bool `json:"serving,omitempty"`
}

// ownership is a space that this process holds.
type ownership struct {
	Backend
	lock    *flock.Flock
	server  *http.Server
	socket  string
	ended   context.Context
	end     context.CancelFunc
	serving sync.WaitGroup
}

// trusted serves a request of this user's own, and breaks it off when the ownership ends.
func (o *ownership) trusted(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(o.ended, cancel)()
	if req.Header == nil {
		req.Header = fetch.Header{}
	}
	req.Header["authorization"] = "Bearer " + o.Token
	o.Handler.Serve(ctx, w, req)
}

// share offers the space on its socket. The folder's mode keeps other users out, and the token
// keeps out a sandboxed command that was granted the network.
func (o *ownership) share(l *Link, token string) error {
	listener, err := listen(o.socket)
	if err != nil {
		return err
	}
	api := nethttp.Handler(fetch.HandlerFunc(o.trusted))
	o.server = &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch {
		case subtle.ConstantTimeCompare([]byte(req.Header.Get(ownerHeader)), []byte(token)) != 1:
			http.Error(w, "this socket is for Perdure's own commands", http.StatusUnauthorized)
		case req.URL.Path == pathOwner:
			_ = json.NewEncoder(w).Encode(l.Self) // the caller has gone
		case req.URL.Path == pathLeave && !l.Self.Serving:
			go l.stepDown(o)
		case req.URL.Path == pathLeave:
			w.WriteHeader(http.StatusConflict)
		default:
			api.ServeHTTP(w, req)
		}
	})}
	o.serving.Go(func() { _ = o.server.Serve(listener) }) // it ends when the server is closed
	return nil
}

func (o *ownership) close() (err error) {
	if o.server != nil {
		// Short requests get their answers. Streams do not end by themselves, and reconnect.
		ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
		defer cancel()
		_ = o.server.Shutdown(ctx)
		err = errors.Join(o.server.Close(), os.Remove(o.socket))
		o.serving.Wait()
	}
	o.end()
	return errors.Join(err, o.Close(), o.lock.Close())
}
