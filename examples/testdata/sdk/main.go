// Command sdk is an agent whose tool calls a service both ways: with fetch, and with an http.Client as an SDK would.
package main

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/perdure/perdure"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch"
	"github.com/perdure/perdure/fetch/roundtrip"
)

type service struct {
	URL string `json:"url"`
}

func post(ctx context.Context, _ *core.Call, to service) (string, error) {
	plain, err := fetch.Do(ctx, &fetch.Request{Method: "POST", URL: to.URL + "/fetch", Body: fetch.Bytes([]byte("one"))})
	if err != nil {
		return "", err
	}
	first, err := io.ReadAll(plain.Body)
	if err := errors.Join(err, plain.Body.Close()); err != nil {
		return "", err
	}
	req, err := http.NewRequestWithContext(ctx, "PUT", to.URL+"/client", strings.NewReader("two"))
	if err != nil {
		return "", err
	}
	res, err := roundtrip.Client().Do(req)
	if err != nil {
		return "", err
	}
	second, err := io.ReadAll(res.Body)
	return string(first) + "; " + res.Status + " " + string(second), errors.Join(err, res.Body.Close())
}

var app = perdure.App(core.Agent{Tools: []core.Tool{core.NewTool("post", "Call a service.", post)}})

func main() { app.Main() }
