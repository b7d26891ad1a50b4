//go:build !wasip1

package runner

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/perdure/perdure/internal/envwire"
)

// gate decides which requests reach the runner.
type gate struct {
	token          [sha256.Size]byte
	origins, hosts []string
}

func newGate(config ServeConfig) (*gate, error) {
	token := strings.TrimSpace(config.Token)
	if token == "" {
		return nil, errors.New("the runner needs a token: set PERDURE_RUNNER_TOKEN")
	}
	g := &gate{token: sha256.Sum256([]byte(token)), hosts: []string{"localhost"}}
	for _, host := range config.Hosts {
		g.hosts = append(g.hosts, hostName(host))
	}
	for _, origin := range config.Origins {
		u, err := url.Parse(strings.ToLower(strings.TrimSuffix(origin, "/")))
		if err != nil || u.Scheme == "" || u.Host == "" || u.Path != "" || strings.Contains(origin, "*") {
			return nil, fmt.Errorf("an origin must look like https://app.example.com, not %q", origin)
		}
		defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme] // browsers leave it out
		g.origins = append(g.origins, u.Scheme+"://"+strings.TrimSuffix(u.Host, defaultPort))
	}
	return g, nil
}

func hostName(hostAndPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostAndPort}).Hostname(), "."))
}

// knownHost stops DNS rebinding, which needs a name: an address in its place is always fine.
func (g *gate) knownHost(hostAndPort string) bool {
	name := hostName(hostAndPort)
	_, parent, _ := strings.Cut(name, ".")
	_, err := netip.ParseAddr(name)
	return err == nil || slices.Contains(g.hosts, name) || slices.Contains(g.hosts, "*."+parent)
}

// admit reports whether to go on with a request. If not, it has been answered.
func (g *gate) admit(w http.ResponseWriter, req *http.Request) bool {
	header, origin := w.Header(), req.Header.Get("Origin")
	header.Set("Vary", "Origin")
	if !g.knownHost(req.Host) {
		return refuse(w, http.StatusForbidden, "the runner was not told that it has this host name")
	}
	if origin != "" && !slices.Contains(g.origins, origin) {
		return refuse(w, http.StatusForbidden, "the runner was not told to admit this origin")
	}
	if origin != "" {
		header.Set("Access-Control-Allow-Origin", origin)
	}
	if origin != "" && req.Method == http.MethodOptions { // a preflight never has the token
		header.Set("Access-Control-Allow-Methods", "GET, POST")
		header.Set("Access-Control-Allow-Headers", "authorization, content-type, "+envwire.FolderHeader)
		header.Set("Access-Control-Allow-Private-Network", "true")
		header.Set("Access-Control-Max-Age", "600")
		w.WriteHeader(http.StatusNoContent)
		return false
	}
	scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(token))
	if subtle.ConstantTimeCompare(given[:], g.token[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
		header.Set("WWW-Authenticate", "Bearer")
		return refuse(w, http.StatusUnauthorized, "the token is missing or wrong: check PERDURE_RUNNER_TOKEN")
	}
	return true
}
