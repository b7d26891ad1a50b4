//go:build !wasip1

package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"strings"

	"github.com/perdure/perdure/fetch"
)

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// originOf leaves the URL out of its error, since a URL may hold a key.
func originOf(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "" {
		return "", errors.New("it is not an http or https URL")
	}
	return u.Scheme + "://" + net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme])), nil
}

// limitTo returns a client that sends only to the origins. Since no client follows a redirect,
// checking each request is enough.
func limitTo(origins []string, client fetch.Client) (fetch.Client, error) {
	granted := map[string]bool{}
	for i, origin := range origins {
		if origin != "*" {
			var err error
			if origin, err = originOf(origin); err != nil {
				return nil, fmt.Errorf("origin %d of the module's grants: %w", i+1, err)
			}
		}
		granted[origin] = true
	}
	return fetch.ClientFunc(func(ctx context.Context, req *fetch.Request) (*fetch.Response, error) {
		origin, err := originOf(req.URL)
		if err != nil {
			return nil, fmt.Errorf("the module's request was refused: %w", err)
		}
		if !granted[origin] && !granted["*"] {
			return nil, fmt.Errorf("the module may not reach %s: it is not among the origins that its host granted", origin)
		}
		// Another Host field would reach another site at the same address.
		maps.DeleteFunc(req.Header, func(name, _ string) bool { return strings.ToLower(name) == "host" })
		return client.Do(ctx, req)
	}), nil
}
