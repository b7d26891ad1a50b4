package model

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/perdure/perdure/fetch"
)

// The defaults of [Options].
const (
	DefaultContextWindow = 128_000
	DefaultIdleTimeout   = 5 * time.Minute
)

// Options configures a model behind HTTP.
type Options struct {
	// Name is the provider's name for the model.
	Name string
	// APIKey may be empty for a server that needs none.
	APIKey string
	// BaseURL is the provider's own if empty. [NewOpenAICompatible] needs one.
	BaseURL string
	// Header is added to every request, and replaces fields of the same name.
	Header fetch.Header
	// ContextWindow is in tokens. If zero, it is the model's known window or [DefaultContextWindow].
	ContextWindow int
	// Price, if nil, is the model's known price, or stays unknown.
	Price *Price
	// IdleTimeout is how long the server may send nothing. If zero, it is [DefaultIdleTimeout].
	IdleTimeout time.Duration
	// Dialect is for a Chat Completions server that its URL does not reveal, as behind a proxy.
	Dialect Dialect
}

var errBaseURL = errors.New("the base URL must be an http or https URL, such as http://127.0.0.1:8080/v1")

// NewOpenAICompatible returns a model on any server that speaks Chat Completions.
func NewOpenAICompatible(o Options) (Model, error) {
	base, err := parseBaseURL(o.BaseURL)
	if err != nil {
		return nil, err
	}
	o.Dialect = cmp.Or(o.Dialect, dialectOf(base.Hostname()))
	if names := dialectNames(); !slices.Contains(names, string(o.Dialect)) {
		return nil, fmt.Errorf("unknown dialect %q: use one of %s", o.Dialect, strings.Join(names, ", "))
	}
	var known knownModel
	if o.Dialect == DialectOpenAI {
		known = lookUp(openAIModels[:], o.Name)
	}
	return newProvider("openai-compatible", o, known, &chat{o.Name, o.Dialect}, base, "/chat/completions", fetch.Header{})
}

func parseBaseURL(s string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(s))
	if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
		return nil, errBaseURL // which leaves out the URL, since that may hold a key
	}
	return u, nil
}

func newProvider(providerName string, o Options, known knownModel, f format, base *url.URL, path string, header fetch.Header) (Model, error) {
	key := strings.TrimSpace(o.APIKey)
	switch {
	case o.Name == "":
		return nil, errors.New("the model needs a name")
	case o.ContextWindow < 0 || o.IdleTimeout < 0:
		return nil, errors.New("the context window and the idle timeout cannot be negative")
	case strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }):
		return nil, errors.New("the API key holds a line break or another character that no key has")
	}
	header["content-type"], header["accept"] = "application/json", "text/event-stream"
	if key != "" {
		header["authorization"] = "Bearer " + key
	}
	password, _ := base.User.Password()
	secrets := []string{key, password}
	for name, value := range o.Header {
		header[strings.ToLower(name)] = value
		if isSecretName(name) {
			secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:]) // without a scheme such as Bearer
		}
	}
	for name, values := range base.Query() {
		if isSecretName(name) {
			secrets = append(secrets, values[0], url.QueryEscape(values[0]))
		}
	}
	// People also give the whole address of the endpoint.
	base.Path, base.RawPath = strings.TrimSuffix(strings.TrimRight(base.Path, "/"), path)+path, ""
	return &provider{
		info: Info{
			ID:            providerName + "/" + o.Name,
			ContextWindow: cmp.Or(o.ContextWindow, known.window, DefaultContextWindow),
			Price:         cmp.Or(o.Price, known.price()),
		},
		format: f, dialect: o.Dialect, url: base.String(), header: header,
		idle: cmp.Or(o.IdleTimeout, DefaultIdleTimeout),
		// Local servers are given keys such as "x", whose removal would only garble messages.
		secrets: slices.DeleteFunc(secrets, func(s string) bool { return len(s) < 4 }),
	}, nil
}

func isSecretName(name string) bool {
	return slices.ContainsFunc([]string{"key", "token", "auth", "secret", "sig", "cookie"},
		func(word string) bool { return strings.Contains(strings.ToLower(name), word) })
}
