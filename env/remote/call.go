package remote

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/envwire"
)

const (
	firstPause = 50 * time.Millisecond
	maxPause   = 2 * time.Second
)

var errTooLarge = errors.New("the arguments are over the runner's limit of 32 MiB")

// outage is a failure after which the same request may be sent again.
type outage struct{ error }

// call repeats a request until it gets a last frame, which the runner's journal makes safe. The
// body is asked for anew each time, so that it can say where to resume.
func (c *client) call(ctx context.Context, path string, body func() any, output func(envwire.Frame)) (envwire.Frame, error) {
	var giveUp time.Time
	var pause time.Duration
	for sentBefore := false; ; sentBefore = true {
		last, err := c.attempt(ctx, path, body, func(f envwire.Frame) {
			giveUp = time.Time{} // the runner is alive, so the next failure starts a new outage
			if f.Output != "" && output != nil {
				output(f)
			}
		})
		if err != nil && ctx.Err() != nil {
			return last, ctx.Err()
		}
		if sentBefore && errors.Is(err, env.ErrReplaced) {
			return last, fmt.Errorf("%w: the runner was replaced after the operation was sent", env.ErrUnknown)
		}
		if _, again := err.(outage); !again {
			return last, err
		}
		if giveUp.IsZero() {
			giveUp, pause = time.Now().Add(c.Outage), firstPause
		}
		if time.Until(giveUp) < pause {
			return last, fmt.Errorf("%w at %s: %v", env.ErrUnreachable, c.URL, err)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxPause)
		case <-ctx.Done():
			return last, ctx.Err()
		}
	}
}

func (c *client) attempt(ctx context.Context, path string, body func() any, progress func(envwire.Frame)) (last envwire.Frame, err error) {
	request := &fetch.Request{URL: c.URL + path, Header: fetch.Header{"authorization": "Bearer " + c.Token}}
	if folder := env.Folder(ctx); folder != "" {
		request.Header[envwire.FolderHeader] = url.QueryEscape(folder)
	}
	if body != nil {
		data, err := json.Marshal(body())
		if err != nil {
			return last, err
		}
		if len(data) > envwire.MaxRequest {
			return last, errTooLarge
		}
		request.Method, request.Body, request.Header["content-type"] = "POST", fetch.Bytes(data), "application/json"
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := time.AfterFunc(c.Idle, func() { cancel(fmt.Errorf("silent for %v", c.Idle)) })
	defer idle.Stop()
	response, err := fetch.Do(ctx, request)
	if errors.Is(err, fetch.ErrNoClient) {
		return last, err
	} else if err != nil {
		return last, outage{cmp.Or(context.Cause(ctx), err)}
	}
	defer func() { _ = response.Body.Close() }()
	if response.Status != 200 {
		return last, c.refusal(response)
	}
	lines := bufio.NewScanner(watched{response.Body, idle, c.Idle})
	lines.Buffer(nil, envwire.MaxFrame)
	for lines.Scan() {
		var frame envwire.Frame
		if err := json.Unmarshal(lines.Bytes(), &frame); err != nil {
			return last, outage{errors.New("the answer was cut off, or is not a runner's")}
		}
		if !frame.Done {
			progress(frame)
			continue
		}
		lines.Scan() // reading to the end lets the connection be used again
		if frame.Error != nil {
			return last, frame.Error.Decode()
		}
		return frame, nil
	}
	return last, outage{cmp.Or(context.Cause(ctx), lines.Err(), io.ErrUnexpectedEOF)}
}

func (c *client) refusal(response *fetch.Response) error {
	status := response.Status
	if status >= 500 || status == 408 || status == 429 {
		return outage{fmt.Errorf("status %d", status)}
	}
	var frame envwire.Frame
	if json.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&frame) != nil || frame.Error == nil {
		return fmt.Errorf("%w (status %d)", c.notARunner(), status)
	}
	return fmt.Errorf("the runner at %s refused the request: %w", c.URL, frame.Error.Decode())
}

// watched runs the idle timer only while it waits for bytes, so a slow caller is not an outage.
type watched struct {
	body  io.Reader
	timer *time.Timer
	idle  time.Duration
}

func (w watched) Read(b []byte) (int, error) {
	w.timer.Reset(w.idle)
	defer w.timer.Stop()
	return w.body.Read(b)
}
