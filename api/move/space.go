package move

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/internal/movestate"
)

// maxAnswer bounds any answer but an archive.
const maxAnswer = 64 << 10

// Space is one end of a move.
type Space struct {
	// URL is the space's address, such as https://agent.example/v1/spaces/default. A retired source
	// shows its target's to those who ask for it, so it must hold no secret.
	URL string
	// Token must allow the action "admin".
	Token string
	// Client reaches the host. For a space in this process, give [fetch.Local] of its server.
	Client fetch.Client
}

// Error is a host's refusal.
type Error struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Error gives the server's message and the HTTP status.
func (e *Error) Error() string { return fmt.Sprintf("%s (status %d)", e.Message, e.Status) }

func (s Space) send(ctx context.Context, method, path, contentType string, body io.Reader) (io.ReadCloser, error) {
	header := fetch.Header{"authorization": "Bearer " + s.Token}
	if body != nil {
		header["content-type"] = contentType
	}
	res, err := s.Client.Do(ctx, &fetch.Request{Method: method, URL: strings.TrimSuffix(s.URL, "/") + path, Header: header, Body: body})
	if err != nil {
		return nil, err
	}
	if res.Status/100 == 2 {
		return res.Body, nil
	}
	defer func() { _ = res.Body.Close() }() // it was only read
	answer := struct{ Error Error }{Error{Status: res.Status, Message: "the host refused " + method + " " + path}}
	_ = json.NewDecoder(io.LimitReader(res.Body, maxAnswer)).Decode(&answer) // a proxy's page keeps the plain message
	return nil, &answer.Error
}

// step sends in, unless it is nil, and returns the state that the space is left in.
func (s Space) step(ctx context.Context, method, path string, in any) (movestate.Move, error) {
	var body io.Reader
	if in != nil {
		raw, err := json.Marshal(in)
		if err != nil {
			return movestate.Move{}, err
		}
		body = fetch.Bytes(raw)
	}
	return decode(s.send(ctx, method, path, "application/json", body))
}

func decode(body io.ReadCloser, err error) (m movestate.Move, _ error) {
	if err != nil {
		return m, err
	}
	defer func() { _ = body.Close() }() // it was only read
	if err := json.NewDecoder(io.LimitReader(body, maxAnswer)).Decode(&m); err != nil {
		return m, fmt.Errorf("the host's answer is not the state of a move: %w", err)
	}
	return m, nil
}
