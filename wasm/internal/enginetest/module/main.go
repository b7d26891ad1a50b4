//go:build wasip1

// Command module is the guest of the engine tests. It is the real guest loop, store and durable
// engine, behind routes that each do one thing a module might do, good or bad.
package main

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/host"
	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/internal/hosted"
	"github.com/perdure/perdure/internal/sqlport"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/d1"
	"github.com/perdure/perdure/storage/storagetest"
)

// version is changed in the built file, to make a second release.
var version = "release-one"

// A job sleeps for a stored time, calls a URL, and ends with the answer and who got it.
type (
	job struct {
		Sleep time.Duration
		URL   string
	}
	sleep struct{}
	call  struct{}
)

var jobs = durable.NewTask(durable.Def[job, string]{
	Name: "job", Start: sleep{}, Phases: durable.Phases[job, string]{"sleep": sleep{}, "call": call{}},
})

func (sleep) Run(_ context.Context, r *durable.Run[job, string]) durable.Next {
	return r.Sleep(r.Input.Sleep, call{})
}

func (call) Run(ctx context.Context, r *durable.Run[job, string]) durable.Next {
	answer, err := get(ctx, &fetch.Request{URL: r.Input.URL})
	if err != nil {
		return r.Retry(err)
	}
	return r.Done(version + " got " + answer)
}

func get(ctx context.Context, req *fetch.Request) (string, error) {
	res, err := fetch.Do(ctx, req)
	if err != nil {
		return "", err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	return string(body), err
}

type app struct {
	guest    *host.Guest
	settings host.Settings
	space    *hosted.Space[*durable.Engine]
	served   int
}

func init() {
	host.Register(func(g *host.Guest, s host.Settings) host.App {
		a := &app{guest: g, settings: s}
		a.space = hosted.New(g, s, func(ctx context.Context, store storage.Store, o durable.Options) (*durable.Engine, *durable.Engine, error) {
			o.Tasks = []durable.Definition{jobs}
			e, err := durable.Open(ctx, store, o)
			return e, e, err
		})
		return a.space.App(a)
	})
}

func main() {}

func (a *app) Serve(ctx context.Context, w fetch.Responder, req *fetch.Request) {
	if a.settings.Host == abi.HostGate {
		if req.Header["authorization"] == "Bearer scoped" {
			w.Start(204, fetch.Header{"perdure-admitted": "default"})
		} else {
			w.Start(401, nil)
		}
		return
	}
	a.served++
	u, _ := url.Parse(req.URL)
	action := u.Path[strings.LastIndex(u.Path, "/")+1:]
	if action == "echo" {
		if _, err := io.Copy(w, req.Body); err != nil {
			w.Abort(err)
		}
		return
	}
	answer, err := a.do(ctx, action, u.Query(), req.Body)
	if err != nil {
		w.Start(400, nil)
		answer = err.Error()
	}
	_, _ = io.WriteString(w, answer)
}

var hoard [][]byte

func (a *app) do(ctx context.Context, action string, query url.Values, body io.Reader) (string, error) {
	arg, exec := query.Get("arg"), sqlport.Executor{Host: a.guest}
	n, _ := strconv.Atoi(query.Get("n"))
	switch action {
	case "who":
		return fmt.Sprint(version, " ", a.settings.Space, " ", a.served), nil
	case "nap":
		time.Sleep(time.Duration(n) * time.Millisecond)
		return "rested", nil
	case "fetch":
		return get(ctx, &fetch.Request{Method: "POST", URL: arg, Header: fetch.Header{"Host": "another.example"}, Body: body})
	case "port":
		reply, err := a.guest.Call(ctx, arg, []byte("ping"))
		return string(reply), err
	case "print":
		fmt.Println("printed", arg)
		a.guest.Log(0, "logged "+arg)
		return "", nil
	case "read":
		content, err := os.ReadFile(arg)
		return string(content), err
	case "environment":
		return fmt.Sprint(os.Environ(), a.settings.Vars), nil
	case "sql":
		cells, err := exec.Exec(ctx, &d1.Query{Write: true, Statements: []d1.Statement{{SQL: arg}}})
		return fmt.Sprintf("%s", cells), err
	case "storage":
		open := func() (storage.Store, error) { return d1.File(exec, d1.FileOptions{Relaxed: true}), nil }
		return "met", storagetest.Cases()[n].Check(ctx, storagetest.Backend{Open: open})
	case "start", "result":
		e, err := a.space.Get(ctx)
		if err != nil {
			return "", err
		}
		if action == "result" {
			return durable.Ref[string]{ID: durable.ID(arg)}.Wait(ctx, e)
		}
		ref, err := jobs.Start(ctx, e, job{time.Duration(n) * time.Millisecond, arg})
		return string(ref.ID), err
	case "spin":
		for n >= 0 {
			n = n%7 + 1
		}
	case "recurse":
		return fmt.Sprint(fibonacci(200)), nil
	case "hoard":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "exit":
		os.Exit(3)
	case "trap":
		*(*int)(unsafe.Add(unsafe.Pointer(&hoard), 1<<30)) = 1
	}
	panic("no action " + action)
}

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}
