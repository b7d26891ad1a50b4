//go:build !wasip1

// Package script is the process in which a model's JavaScript runs: the runner's own program,
// started again with other arguments, which this package's initialisation notices.
//
// It reads an [env.Script] for each step and writes [env.ScriptState] lines: any number that hold
// only output, and then one that holds a call, an error or nothing.
package script

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"

	"github.com/perdure/perdure/env"
)

const (
	argument = "perdure-script-engine"
	// maxOutput bounds all that a script prints, maxArguments one call's, and maxError a message.
	maxOutput, maxArguments, maxError = 1 << 20, 4 << 20, 16 << 10
	maxDepth                          = 10_000
)

// Command starts program as the engine, with that many bytes of memory.
func Command(program string, memory int64) []string {
	return []string{program, argument, strconv.FormatInt(memory, 10)}
}

// Env is the engine's environment. Each arena of the C library would count against its address space.
// The collector stops the script, since all that is allocated during a collection counts as live.
func Env() []string {
	return []string{"GOMAXPROCS=2", "TZ=UTC", "MALLOC_ARENA_MAX=1", "GOTRACEBACK=none", "GODEBUG=gcstoptheworld=1"}
}

func init() {
	if len(os.Args) != 3 || os.Args[1] != argument {
		return
	}
	memory, _ := strconv.ParseInt(os.Args[2], 10, 64)
	limitMemory(memory)
	serve(os.Stdin, os.Stdout)
	syscall.Exit(0)
}

// prelude gives a script its globals. It is called with the two functions that reach outside.
const prelude = `(function (print, call) {
	const { stringify, parse } = JSON;
	const plain = (_, v) =>
		typeof v === "bigint" || v instanceof Error ? String(v) :
		v instanceof Map ? Object.fromEntries(v) : v instanceof Set ? [...v] :
		v instanceof Promise ? "[a promise: use await]" : v;
	const show = (v) => {
		if (typeof v !== "object" || v instanceof Error) return String(v);
		try { return stringify(v, plain); } catch (_) { return String(v); }
	};
	const log = (...values) => print(values.map(show).join(" ") + "\n");
	globalThis.console = { log, info: log, warn: log, error: log, debug: log };
	globalThis.tools = new Proxy({}, {
		get: (_, name) => typeof name !== "string" || name === "then" || name === "toJSON" ? undefined : async (args) => {
			const [failed, value] = call(name, stringify(args ?? {}) ?? "{}");
			if (failed) throw new Error(name + " failed: " + parse(value));
			return parse(value);
		},
	});
	const describe = (e) => e instanceof Error ? String(e) + (/script\.js:(\d+)/.exec(e.stack)?.[0].replace("script.js:", " (line ").concat(")") ?? "") : show(e);
	return [async (body) => { const value = await body(); if (value !== undefined) log(value); }, describe];
})`

type engine struct {
	in      *json.Decoder
	out     *json.Encoder
	vm      *goja.Runtime
	printed int
}

func serve(in io.Reader, out io.Writer) {
	e := &engine{in: json.NewDecoder(in), out: json.NewEncoder(out), vm: goja.New()}
	var start env.Script
	var end env.ScriptState
	if e.in.Decode(&start) != nil {
		return
	}
	if err := e.run(start); err != nil {
		end.Error = cmp.Or(fmt.Sprintf("%.*s", maxError, err), "it threw an empty error")
	}
	_ = e.out.Encode(end) // the runner may be gone
}

func (e *engine) run(start env.Script) error {
	vm := e.vm
	vm.SetMaxCallStackSize(maxDepth)
	vm.SetParserOptions(parser.WithDisableSourceMaps) // they would be read from files
	vm.SetTimeSource(func() time.Time { return time.UnixMilli(start.Now) })
	vm.SetRandSource(rand.New(rand.NewChaCha8(sha256.Sum256([]byte(start.Seed)))).Float64)
	// A failed call that the script forgot to await must not pass for success.
	var unhandled []*goja.Promise
	vm.SetPromiseRejectionTracker(func(p *goja.Promise, op goja.PromiseRejectionOperation) {
		if op == goja.PromiseRejectionReject {
			unhandled = append(unhandled, p)
		} else if i := slices.Index(unhandled, p); i >= 0 {
			unhandled = slices.Delete(unhandled, i, i+1)
		}
	})
	made, err := vm.RunScript("prelude", prelude)
	if err == nil {
		made, err = callFunction(made, vm.ToValue(e.print), vm.ToValue(e.call))
	}
	if err != nil {
		return err
	}
	launch, describe := made.ToObject(vm).Get("0"), made.ToObject(vm).Get("1")
	body, err := vm.RunScript("script.js", "(async function () {"+strings.TrimPrefix(start.Code, "\ufeff")+"\n})")
	if err == nil {
		made, err = callFunction(launch, body)
	}
	if _, deep := errors.AsType[*goja.StackOverflowError](err); deep {
		return fmt.Errorf("its functions call each other more than %d deep", maxDepth)
	} else if err != nil {
		return err
	}
	whole, _ := made.Export().(*goja.Promise)
	if whole.State() == goja.PromiseStateRejected {
		unhandled = []*goja.Promise{whole}
	}
	if len(unhandled) > 0 {
		if made, err = callFunction(describe, unhandled[0].Result()); err != nil {
			return errors.New("it threw something that cannot be shown")
		}
		return errors.New(made.String())
	}
	if whole.State() == goja.PromiseStatePending {
		return errors.New("it awaits a promise that nothing will settle")
	}
	return nil
}

func callFunction(function goja.Value, args ...goja.Value) (goja.Value, error) {
	call, ok := goja.AssertFunction(function)
	if !ok {
		return nil, errors.New("the code is not the body of a function")
	}
	return call(goja.Undefined(), args...)
}

func (e *engine) print(text string) {
	room := maxOutput - e.printed
	if e.printed += len(text); room < 0 || text == "" {
		return
	}
	if len(text) > room {
		text = strings.ToValidUTF8(text[:room], "") + "\n[the rest is left out: a script may print 1 MiB]\n"
	}
	_ = e.out.Encode(env.ScriptState{Output: text})
}

// call waits for the harness to make a tool call, and returns whether it failed and its JSON.
func (e *engine) call(tool, arguments string) (outcome []any, _ error) {
	if tool == "" || len(tool) > 256 || len(arguments) > maxArguments || !json.Valid([]byte(arguments)) {
		return nil, errors.New("a call needs a tool's name, and at most 4 MiB of arguments")
	}
	var answer env.Script
	if err := cmp.Or(e.out.Encode(env.ScriptState{Tool: tool, Arguments: []byte(arguments)}), e.in.Decode(&answer)); err != nil {
		e.vm.Interrupt(err) // nobody is left to run for
		return nil, err
	}
	return []any{answer.Failed, cmp.Or(string(answer.Value), "null")}, nil
}
