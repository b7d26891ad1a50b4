package machine

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/perdure/perdure/internal/host/abi"
)

// maxPrinted is how much of what a module prints in one step is kept.
const maxPrinted = 64 << 10

// Options configures a [Machine].
type Options struct {
	// MaxStep is how long the module may run without waiting for anything.
	MaxStep time.Duration
	// MaxSent is how many bytes it may send in one step.
	MaxSent int
	// Print takes what it writes to its standard output and error.
	Print func(text string)
}

// Machine is one instance of a module. After any error it is dead, and only Close may be called.
type Machine struct {
	ctx      context.Context
	options  Options
	instance Instance

	// origin is the zero of the module's monotonic clock.
	origin, deadline time.Time
	events           []byte
	step             Step
	// idle lets one read of the idle descriptor succeed.
	idle    bool
	printed []byte
	// fault is why a host function stopped the module.
	fault error
}

// Step is what the module did before all its goroutines blocked.
type Step struct {
	// Sent holds whole frames, and belongs to the caller.
	Sent []byte
	Live bool
	// Timer is how long until the module's next timer, or zero if it has none.
	Timer time.Duration
}

// Start makes an instance and initialises it. The module is stopped when ctx ends.
func Start(ctx context.Context, code Code, o Options) (*Machine, error) {
	// Go takes a monotonic reading of zero to mean "none".
	m := &Machine{ctx: ctx, options: o, origin: time.Now().Add(-time.Millisecond)}
	m.deadline = time.Now().Add(o.MaxStep)
	var err error
	if m.instance, err = code.Instantiate(m); err != nil {
		return nil, fmt.Errorf("starting the agent's module: %w", err)
	}
	if _, err := m.call("_initialize"); err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// Step delivers events and runs until every goroutine is blocked.
func (m *Machine) Step(events []byte) (Step, error) {
	m.events, m.step = events, Step{}
	live, err := m.call(abi.StepExport, uint32(len(events)))
	step := m.step
	step.Live, m.events, m.step = live != 0, nil, Step{}
	return step, err
}

// Close frees the instance.
func (m *Machine) Close() error { return m.instance.Close() }

// lastWords finds the line in which the Go runtime says why it is dying.
var lastWords = regexp.MustCompile(`(?m)^(panic|fatal error): .*`)

func (m *Machine) call(export string, args ...uint32) (uint32, error) {
	m.deadline = time.Now().Add(m.options.MaxStep)
	result, err := m.instance.Call(export, args...)
	printed := strings.TrimSpace(string(m.printed))
	if m.printed = nil; printed != "" {
		m.options.Print(printed)
	}
	if err == nil {
		return result, nil
	}
	if words := lastWords.FindString(printed); words != "" {
		err = errors.New(words)
	} else if m.fault != nil {
		err = m.fault
	} else {
		reason, _, _ := strings.Cut(err.Error(), "\n") // the engine's stack trace follows
		err = errors.New(reason)
	}
	return 0, fmt.Errorf("the agent's module stopped: %w", err)
}

// Function serves one import, given the module's memory and the call's arguments. The result is for
// an import that has one. An error must make the module trap.
type Function func(m *Machine, memory []byte, args []uint64) (result uint32, err error)

// Import returns the function for an import. What the host does not offer reports that to the module.
func Import(module, name string) Function {
	serve, ok := imports[module+"."+name]
	if !ok {
		serve = func(*Machine, memory, []uint64) uint32 { return errnoUnsupported }
	}
	return func(m *Machine, mem []byte, args []uint64) (result uint32, err error) {
		// The functions index memory with the module's numbers, and leave the checking to Go.
		defer func() {
			if r := recover(); r != nil {
				m.fault = fmt.Errorf("it called %s with a bad address: %v", name, r)
			}
			err = m.fault
		}()
		if m.ctx.Err() != nil {
			m.fault = context.Cause(m.ctx)
		} else if time.Until(m.deadline) < 0 {
			m.fault = fmt.Errorf("it ran for over %v without waiting for anything", m.options.MaxStep)
		} else {
			result = serve(m, mem[:len(mem):len(mem)], args)
		}
		return result, nil
	}
}
