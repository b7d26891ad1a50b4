package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/friend"
)

var internals = durable.Internals(friend.Key{})

const (
	// maxBody is for every body but a message's, which must hold the largest one in base64.
	maxBody        = 4 << 20
	maxMessageBody = core.MaxMessageBytes * 3 / 2
	maxJSONDepth   = 128
	// maxDropped is the most that is read of a body that has been refused.
	maxDropped = 128 << 20
)

// call is one request on its way through the server.
type call struct {
	server *Server
	// caller ends when the caller goes away. ctx also ends when a stream's rights have lapsed.
	caller, ctx context.Context
	req         *fetch.Request
	w           fetch.Responder
	header      fetch.Header // of the response
	started     bool
	stream      *stream // once it has begun
	release     context.CancelFunc

	route  *route
	params map[string]string
	query  url.Values
	access Access
	guest  bool // see checkGuest
	space  *core.Space
}

func (s *Server) newCall(ctx context.Context, w fetch.Responder, req *fetch.Request) *call {
	if s.cfg.Context != nil {
		ctx = s.cfg.Context(ctx)
	}
	header := fetch.Header{"cache-control": "no-store", "x-content-type-options": "nosniff"}
	return &call{server: s, caller: ctx, ctx: ctx, req: req, w: w, header: header}
}

func (c *call) finish() {
	if c.stream != nil {
		c.stream.close()
	} else if c.release != nil {
		c.release()
	}
}

func (c *call) conversation() *core.Conversation {
	conv := c.space.Conversation(c.access.Conversation)
	if c.guest {
		return conv.AsGuest()
	}
	return conv
}

// start begins the response, with the header that every response has and these fields.
func (c *call) start(status int, header fetch.Header) {
	maps.Copy(c.header, header)
	c.started = true
	c.w.Start(status, c.header)
}

func (c *call) sendJSON(status int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	body = append(body, '\n')
	c.start(status, fetch.Header{"content-type": "application/json", "content-length": strconv.Itoa(len(body))})
	_, _ = c.w.Write(body) // a caller that has gone needs no answer
	return nil
}

// reply sends value with the route's status, unless there is an error to pass on.
func (c *call) reply(value any, err error) error {
	if err != nil {
		return err
	}
	if c.route.status == 204 {
		c.start(204, nil)
		return nil
	}
	return c.sendJSON(c.route.status, value)
}

// body returns the request's JSON text, which is nil if there is none.
func (c *call) body() ([]byte, error) {
	if c.req.Body == nil {
		return nil, nil
	}
	limit := int64(maxBody)
	if c.route.message {
		limit = cmp.Or(c.server.cfg.MaxMessageBody, maxMessageBody)
	}
	tooLarge := func() error { return fmt.Errorf("%w: this body may have at most %d KiB", core.ErrLimit, limit>>10) }
	if declared, _ := strconv.ParseInt(c.req.Header["content-length"], 10, 64); declared > limit {
		if declared <= maxDropped {
			c.dropUpload(nil)
		}
		return nil, tooLarge()
	}
	text, err := io.ReadAll(io.LimitReader(c.req.Body, limit+1))
	switch {
	case err != nil:
		return nil, invalid("the body was cut off")
	case int64(len(text)) > limit:
		return nil, tooLarge()
	case !utf8.Valid(text):
		return nil, invalid("the body is not UTF-8")
	case tooDeep(text):
		return nil, fmt.Errorf("%w: JSON may be nested at most %d deep", core.ErrLimit, maxJSONDepth)
	}
	if text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(text) == 0 {
		return nil, nil
	}
	return text, nil
}

func tooDeep(text []byte) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= maxJSONDepth; i++ {
		switch b := text[i]; {
		case b == '"':
			quoted = !quoted
		case quoted && b == '\\':
			i++
		case quoted:
		case b == '{' || b == '[':
			depth++
		case b == '}' || b == ']':
			depth--
		}
	}
	return depth > maxJSONDepth
}

// decode reads the body into a value, which an empty body leaves as it is. A member that the value
// does not have is an error, except in another protocol's request.
func (c *call) decode(into any) error {
	text, err := c.body()
	if text == nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if !c.route.foreign {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field == "" {
		return invalid("the body must be a JSON object")
	} else if ok {
		return invalid("%.100s cannot be a JSON %.40s", wrong.Field, wrong.Value)
	} else if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return invalid("the body is not JSON: %v, at byte %d", syntax, syntax.Offset)
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		return invalid("the body's JSON is not complete")
	} else if err != nil {
		return invalid("%.200s", strings.TrimPrefix(err.Error(), "json: "))
	} else if decoder.InputOffset() != int64(len(text)) {
		return invalid("the body goes on after its JSON value")
	}
	return nil
}

// number reads a query parameter that is a count or a position. It is left as it is if absent.
func number[T int | int64](c *call, name string, into *T) error {
	text := c.query.Get(name)
	if text == "" {
		return nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > 1<<53 {
		return invalid("%s must be a whole number, and not negative", name)
	}
	*into = T(n)
	return nil
}

// flag reads a query parameter that is true or false. Its name alone means true.
func (c *call) flag(name string, into *bool) (err error) {
	if *into = c.query.Has(name); c.query.Get(name) != "" {
		if *into, err = strconv.ParseBool(c.query.Get(name)); err != nil {
			return invalid("%s must be true or false", name)
		}
	}
	return nil
}

// pageSize reads the parameter limit.
func (c *call) pageSize(into *int) error {
	err := number(c, "limit", into)
	if *into = min(*into, core.MaxPage); *into == 0 {
		*into = 100
	}
	return err
}

// orEmpty makes a list that JSON shows as [] and not as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
