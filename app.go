// Package perdure turns an agent into a program. The same source builds natively, to a command
// that runs and serves the agent, and for wasip1, to a module that runs in a Durable Object, a
// browser, Node, wazero and wasmtime. The platform supplies storage, HTTP and the clock.
//
//	var app = perdure.App(core.Agent{Instructions: "Be brief."})
//
//	func main() { app.Main() }
//
// The application is a package variable because a module initialises variables but never calls main.
// To embed an agent in a program of your own, use packages core and api directly.
package perdure

import (
	"context"

	"github.com/perdure/perdure/api"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/internal/harness"
)

// Application is an agent, with what it needs to be served. A program has one.
type Application struct{ definition harness.Definition }

// declared is how a module, whose main never runs, finds its application.
var declared *Application

// App declares the program's agent.
func App(agent core.Agent) *Application {
	return AppFrom(func(func(string) string) (core.Agent, error) { return agent, nil })
}

// AppFrom declares an agent that depends on the host's variables and secrets, which a module does
// not have until it is started. build is called each time a space is opened.
func AppFrom(build func(getenv func(name string) string) (core.Agent, error)) *Application {
	declared = &Application{harness.Definition{Agent: build}}
	return declared
}

// Authorize replaces the authorizer of the HTTP API, which is [api.Tokens] of PERDURE_TOKEN.
func (a *Application) Authorize(authorizer api.Authorizer) *Application {
	a.definition.Authorizer = authorizer
	return a
}

// Observe reports runs, model requests and tool calls to the observer.
func (a *Application) Observe(observer core.Observer) *Application {
	a.definition.Observer = observer
	return a
}

// Getenv returns one of the host's variables or secrets, on every host. The context is one that
// was given to a tool, hook, task, endpoint or authorizer of the application.
func Getenv(ctx context.Context, name string) string { return harness.Getenv(ctx, name) }
