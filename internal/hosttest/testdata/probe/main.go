//go:build wasip1

// The probe is a guest that exercises each part of the ABI. Its routes are /v1/spaces/{space}/{name}.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/hosted"
	"github.com/perdure/perdure/internal/sqlport"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/indexeddb"
	"github.com/perdure/perdure/storage/storagetest"
)

func main() {}

func init() {
	host.Register(func(g *host.Guest, s host.Settings) host.App {
		p := &probe{guest: g, settings: s, instance: fmt.Sprint(time.Now().UnixNano(), &s)}
		p.space = hosted.New(g, s, func(ctx context.Context, store storage.Store, o durable.Options) (*durable.Engine, *durable.Engine, error) {
			if s.Vars["PROBE_BROKEN"] != "" {
				panic("the probe cannot start")
			}
			o.Tasks = []durable.Definition{job}
			e, err := durable.Open(ctx, store, o)
			return e, e, err
		})
		return p.space.App(p)
	})
}

type probe struct {
	guest    *host.Guest
	settings host.Settings
	space    *hosted.Space[*durable.Engine]
	instance string
}

type request struct {
	*fetch.Request
	fetch.Responder
	query url.Values
}

func (r request) number(name string) int {
	n, _ := strconv.Atoi(r.query.Get(name))
	return n
}

func (r request) say(values ...any) error {
	_, err := fmt.Fprint(r, values...)
	return err
}

func (p *probe) Serve(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	u, _ := url.Parse(req.URL)
	r := request{req, w, u.Query()}
	token := req.Header["authorization"]
	if token != "Bearer "+p.settings.Vars["PERDURE_TOKEN"] && token != "Bearer scoped" {
		w.Start(401, nil)
	} else if p.settings.Host == abi.HostGate {
		w.Start(204, fetch.Header{abi.AdmittedHeader: "default"})
	} else if err := p.route(ctx, r, u.Path[strings.LastIndex(u.Path, "/")+1:]); err != nil {
		w.Start(500, nil)
		_ = r.say(err)
	}
}

var kept [][]byte

func (p *probe) route(ctx context.Context, r request, name string) error {
	switch name {
	case "about":
		return r.say(p.settings.Host, " ", p.settings.Space, " ", p.settings.Vars[r.query.Get("var")])
	case "instance":
		return r.say(p.instance)
	case "sleep":
		ctx, cancel := context.WithTimeout(ctx, time.Duration(r.number("ms"))*time.Millisecond)
		defer cancel()
		<-ctx.Done()
		return r.say(ctx.Err())
	case "churn":
		for range 2000 {
			kept = append(kept[:0], make([]byte, 64<<10))
		}
		p.guest.Log(4, "churned")
		return nil
	case "fetch":
		return relay(ctx, r)
	case "port":
		reply, err := p.guest.Call(ctx, r.query.Get("name"), []byte(r.query.Get("payload")))
		return errors.Join(err, r.say(string(reply)))
	case "sql":
		args := []any{}
		for range r.number("args") {
			args = append(args, strings.Repeat("x", r.number("size")))
		}
		_, err := sqlport.Executor{Host: p.guest}.Exec(ctx, &d1.Query{Statements: []d1.Statement{{SQL: r.query.Get("sql"), Args: args}}})
		return err
	case "suite":
		return p.conform(ctx, storagetest.Cases()[r.number("case")])
	case "newer":
		return p.refuseNewer(ctx)
	case "panic":
		panic("asked to")
	case "exit":
		os.Exit(7)
	case "grow":
		for {
			kept = append(kept, make([]byte, 1<<20))
		}
	}
	e, err := p.space.Get(ctx)
	if err != nil {
		return err
	}
	return work(ctx, e, r, name)
}

// relay makes a request and streams its answer back. The body, if any, is passed on as it comes, or
// else is made of pieces.
func relay(ctx context.Context, r request) error {
	out := &fetch.Request{Method: r.Method, URL: r.query.Get("url"), Header: fetch.Header{"x-probe": "yes"}, Body: r.Body}
	if n := r.number("pieces"); n > 0 {
		var parts fetch.Parts
		for i := range n {
			parts = append(parts, []byte(strings.Repeat(strconv.Itoa(i%10), i)))
		}
		out.Method, out.Body = "POST", &parts
	}
	if ms := r.number("timeout"); ms > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(ms)*time.Millisecond)
		defer cancel()
	}
	resp, err := fetch.Do(ctx, out)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	r.Start(200, fetch.Header{"x-status": strconv.Itoa(resp.Status), "x-answer": resp.Header["x-answer"], "content-encoding": "identity"})
	if _, err := io.Copy(r, resp.Body); err != nil {
		r.Abort(err)
	}
	return nil
}

func (p *probe) conform(ctx context.Context, c storagetest.Case) error {
	exec := sqlport.Executor{Host: p.guest}
	return c.Check(ctx, storagetest.Backend{Exclusive: p.settings.Host == abi.HostD1, Open: func() (storage.Store, error) {
		switch p.settings.Host {
		case abi.HostObject:
			return d1.Object(exec), nil
		case abi.HostBrowser:
			return indexeddb.New(func(ctx context.Context, payload []byte) ([]byte, error) {
				return p.guest.Call(ctx, abi.PortIndexedDB, payload)
			}, indexeddb.Options{Relaxed: true}), nil
		case abi.HostD1:
			return d1.Shared(exec, d1.SharedOptions{Space: p.settings.Space, MaxQueries: 100_000})
		}
		return d1.File(exec, d1.FileOptions{Relaxed: true}), nil
	}})
}
