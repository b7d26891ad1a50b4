//go:build !wasip1

package host

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"unicode"

	"github.com/perdure/perdure/internal/host/abi"
	"github.com/perdure/perdure/storage"
)

// notice acts on a call that gets no answer.
func (in *instance) notice(port string, payload []byte) error {
	r := abi.Reader{Rest: payload}
	switch port {
	case abi.PortLog:
		level := slog.Level(int8(r.U8()))
		in.space.host.options.Logger.Log(in.ctx, level, plain(string(r.Rest))) // the module names its space itself
	case abi.PortAlarm:
		wake := storage.Wake(r.I64())
		if err := r.Err(); err != nil {
			return err
		}
		in.space.want(wake)
	case abi.PortChanged:
		in.space.noteChange()
	}
	return nil
}

// plain keeps what a module says from acting on a terminal, since slog's default prints it as it is.
func plain(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// accept starts on a request or a call from the module.
func (in *instance) accept(f abi.Frame) error {
	in.mu.Lock()
	if f.ID%2 == 0 || in.exchanges[f.ID] != nil {
		in.mu.Unlock()
		return fmt.Errorf("%w: id %d is not free for a module", abi.ErrMalformed, f.ID)
	}
	x, crowded := in.open(f.ID), len(in.exchanges) > maxExchanges
	ctx, cancel := context.WithCancelCause(in.ctx)
	x.onOver = cancel
	in.mu.Unlock()

	storagePort, custom := in.storagePorts[f.Name], in.space.host.options.Ports[f.Name]
	switch {
	case f.Kind == abi.Call && storagePort != nil:
		// Answered before the next step, so that commits reach the file in the order they were sent.
		x.reply(storagePort(in.ctx, f.Bytes))
	case crowded:
		x.abort(fmt.Errorf("the module has %d requests and calls open, which is the limit", maxExchanges))
	case f.Kind == abi.Request:
		go x.fetch(ctx, f)
	case custom != nil:
		go func() { x.reply(custom(ctx, in.space.name, f.Bytes)) }()
	default:
		x.abort(fmt.Errorf("this host has no port %.60q", f.Name))
	}
	return nil
}

func (x *exchange) reply(payload []byte, err error) {
	if err != nil {
		x.abort(err)
		return
	}
	x.send(abi.Frame{Kind: abi.Reply, Bytes: payload}, errOver)
}

func (x *exchange) fetch(ctx context.Context, f abi.Frame) {
	res, err := x.in.space.host.client.Do(ctx, f.Request(x))
	if err != nil {
		x.abort(err)
		return
	}
	defer res.Body.Close()
	x.send(abi.Frame{Kind: abi.Response, Number: uint32(res.Status), Fields: res.Header}, nil)
	x.pump(res.Body, errOver)
}
