package api

import (
	"errors"
	"fmt"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/storage"
)

// failure is an error with its place in HTTP.
type failure struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

type errorBody struct {
	Error *failure `json:"error"`
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", core.ErrInvalid, fmt.Sprintf(format, args...))
}

// classify gives an error its status and code. The first match wins.
func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	for _, class := range []struct {
		err    error
		status int
		code   string
	}{
		{durable.ErrBadArchive, 400, "bad_archive"},
		{durable.ErrNotEmpty, 409, "not_empty"},
		{durable.ErrWrongStep, 409, "wrong_step"},
		{durable.ErrMoving, 503, "moving"},
		{durable.ErrMoved, 410, "moved"},
		{storage.ErrFull, 507, "storage_full"},
		{storage.ErrDamaged, 500, "damaged"},
		{storage.ErrNewerFormat, 500, "newer_format"},
		{storage.ErrOwned, 503, "owned"},
		{storage.ErrFenced, 503, "owned"},
		{durable.ErrStorage, 503, "unavailable"},
		{durable.ErrClosed, 503, "unavailable"},
		{storage.ErrClosed, 503, "unavailable"},
		{durable.ErrCrowded, 429, "too_many"},
		{core.ErrLimit, 413, "too_large"},
		{core.ErrNotFound, 404, "not_found"},
		{durable.ErrNoTask, 404, "not_found"},
		{core.ErrInvalid, 400, "invalid"},
		{durable.ErrBadSignal, 400, "invalid"},
		{core.ErrBusy, 409, "busy"},
		{core.ErrConflict, 409, "conflict"},
		{durable.ErrBlocked, 409, "blocked"},
	} {
		if errors.Is(err, class.err) {
			return &failure{class.status, class.code, err.Error()}
		}
	}
	return &failure{500, "internal", err.Error()}
}

// fail answers with err, unless it is nil or the caller has gone.
func (c *call) fail(err error) {
	if err == nil {
		return
	}
	if c.caller.Err() != nil {
		// If it was the host that ended the request, what was sent must not pass for a whole answer.
		if c.stream == nil {
			c.w.Abort(err)
		}
		return
	}
	f := classify(err)
	if f.status == 500 && c.ctx.Err() == nil {
		c.server.log.Error("a request failed", "route", c.route.method+" "+c.route.path, "error", err)
	}
	switch {
	case c.stream != nil:
		c.stream.fail(f)
		return
	case c.started:
		c.w.Abort(err)
		return
	case f.status == 401:
		c.header["www-authenticate"] = "Bearer"
	case f.status == 429 || f.status == 503:
		c.header["retry-after"] = "1"
	}
	_ = c.sendJSON(f.status, errorBody{f}) // two strings always encode
}
