//go:build !wasip1

package api

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/durable"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/checktest"
	"github.com/perdure/perdure/internal/sse"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/model/scripted"
	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/memory"
	"github.com/perdure/perdure/tools"
)

const (
	master   = "the-master-token"
	patience = 60 * time.Second
	space    = "/v1/spaces/acme"
	chat     = space + "/conversations/chat"
)

var (
	hang = scripted.Step{Text: "thinking for ever", Delay: time.Hour}
	paid = durable.NewSignal[string]("shop.paid")
	cart = durable.NewDocument[[]string]("shop.cart", 3)
)

// site is a real HTTP server over a pool of spaces in memory. Its model plays the script in each message.
type site struct {
	t      testing.TB
	url    string
	server *Server
	pool   *Pool
	opens  atomic.Int64
	// deploys counts the runs of the tool that needs approval.
	deploys atomic.Int64
	// model, agent and wrap are read when a space opens.
	model model.Model
	agent core.Agent
	wrap  func(storage.Store) storage.Store

	mu     sync.Mutex
	stores map[string]*memory.Store
	served map[string]bool // the routes that have succeeded
}

func newSite(t testing.TB, adjust ...func(*Config, *PoolOptions)) *site {
	s := &site{t: t, model: scripted.New(), stores: map[string]*memory.Store{}, served: map[string]bool{}}
	deploy := core.NewTool("deploy", "Deploy.", func(context.Context, *core.Call, struct{}) (string, error) {
		s.deploys.Add(1)
		return "deployed", nil
	})
	deploy.Ask = true
	awaitPayment := core.NewTool("await_payment", "Wait.", func(ctx context.Context, call *core.Call, _ struct{}) (string, error) {
		if _, err := core.Commit(ctx, call, "cart", func(tx *durable.Tx) (bool, error) {
			cart.Set(tx, []string{string(call.ID)})
			return true, nil
		}); err != nil {
			return "", err
		}
		return core.Await(ctx, call, paid, 0)
	}).Safe()
	echo := core.NewEndpoint(func(_ context.Context, _ *core.Space, in map[string]int) (map[string]int, error) { return in, nil })
	s.agent = core.Agent{
		Tools:      []core.Tool{deploy, awaitPayment, tools.AskUser()},
		Extensions: []core.Extension{{Name: "shop", Endpoints: map[string]core.Endpoint{"look": echo.Reads(), "change": echo}}},
		Retry:      durable.RetryPolicy{First: time.Millisecond},
	}
	cfg, opts := Config{Token: master, CallbackSecret: "the-runner-token"}, PoolOptions{}
	cfg.List = func(context.Context) ([]string, error) { return []string{"acme"}, nil }
	for _, fn := range adjust {
		fn(&cfg, &opts)
	}
	s.pool = NewPool(s.open, opts)
	cfg.Open = s.pool.Open
	s.server = New(cfg)
	listener := httptest.NewServer(nethttp.Handler(s.server))
	s.url = listener.URL
	t.Cleanup(func() {
		listener.CloseClientConnections()
		require.NoError(t, s.pool.Close())
		listener.Close()
		for _, store := range s.stores {
			checktest.Store(t, store.Reopen())
		}
	})
	return s
}

func (s *site) store(name string) *memory.Store {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stores[name] == nil {
		s.stores[name] = memory.New()
	}
	return s.stores[name].Reopen()
}

func (s *site) open(ctx context.Context, name string) (*core.Space, error) {
	s.opens.Add(1)
	var store storage.Store = s.store(name)
	if s.wrap != nil {
		store = s.wrap(store)
	}
	return core.Open(ctx, core.Config{Agent: s.agent, Store: store, Models: core.OneModel(s.model), Engine: durable.Options{OnDemand: true}})
}

// held returns the space acme, which stays open until the test ends.
func (s *site) held() *core.Space {
	opened, release, err := s.pool.Open(s.t.Context(), "acme")
	require.NoError(s.t, err)
	s.t.Cleanup(release)
	return opened
}

// begin sends a request with the master token. header holds names and values, where "" removes a field.
func (s *site) begin(method, path string, body io.Reader, header ...string) *http.Response {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, s.url+path, body)
	require.NoError(s.t, err)
	req.Header.Set("Authorization", "Bearer "+master)
	for i := 0; i < len(header); i += 2 {
		if req.Header.Set(header[i], header[i+1]); header[i+1] == "" {
			req.Header.Del(header[i])
		}
	}
	req.Host = req.Header.Get("Host")
	res, err := http.DefaultClient.Do(req)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = res.Body.Close() })
	if c := (&call{req: requestFor(method), header: map[string]string{}}); res.StatusCode < 300 && c.match(req.URL.EscapedPath()) == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.served[c.route.method+" "+c.route.path] = true
	}
	return res
}

type response struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// do is begin for a whole response, which must be as the OpenAPI description says.
func (s *site) do(method, path, body string, header ...string) response {
	s.t.Helper()
	res := s.begin(method, path, strings.NewReader(body), header...)
	text, err := io.ReadAll(res.Body)
	require.NoError(s.t, err)
	require.NotContains(s.t, string(text), master)
	requireDescribed(s.t, method, res, text)
	return response{s.t, res.StatusCode, res.Header, string(text)}
}

func (r response) is(status int) response {
	r.t.Helper()
	require.Equal(r.t, status, r.status, r.body)
	return r
}

func (r response) refuses(status int, code, message string) {
	r.t.Helper()
	refusal := as[errorBody](r.is(status)).Error
	require.Equal(r.t, code, refusal.Code, r.body)
	require.Contains(r.t, refusal.Message, message)
}

func as[T any](r response) (value T) {
	r.t.Helper()
	require.NoError(r.t, json.Unmarshal([]byte(r.body), &value), r.body)
	return value
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (s *site) send(conversation string, steps ...scripted.Step) string {
	s.t.Helper()
	return as[accepted](s.do("POST", conversation+"/messages", encode(core.Input{Text: scripted.Script(steps...)})).is(202)).Submission
}

// wait returns a submission once it has ended or has a question.
func (s *site) wait(id string) core.SubmissionInfo {
	s.t.Helper()
	return as[core.SubmissionInfo](s.do("GET", space+"/submissions/"+id+"?wait=50&seen=", "").is(200))
}

func bearer(t testing.TB, g Grant) []string {
	if g.Expires.IsZero() {
		g.Expires = time.Now().Add(time.Hour)
	}
	token, err := g.Sign(master)
	require.NoError(t, err)
	return []string{"Authorization", "Bearer " + token}
}

// screen is what a client shows, made from events as the manual says.
type screen struct {
	t       testing.TB
	res     *http.Response
	reader  *sse.Reader
	bytes   int
	cursor  string
	resets  int
	entries []core.Entry
	info    core.ConversationInfo
	text    string
}

func (s *site) watch(conversation string, header ...string) *screen {
	sc := &screen{t: s.t}
	sc.connect(s, conversation+"/events", header...)
	return sc
}

func (sc *screen) connect(s *site, path string, header ...string) {
	if sc.res != nil {
		require.NoError(sc.t, sc.res.Body.Close())
	}
	sc.res = s.begin("GET", path, nil, append(header, "Last-Event-ID", sc.cursor)...)
	require.Equal(sc.t, 200, sc.res.StatusCode)
	sc.reader = sse.NewReader(sc.res.Body, 64<<20)
}

func (sc *screen) next() {
	sc.t.Helper()
	raw, err := sc.reader.Next()
	require.NoError(sc.t, err)
	require.Empty(sc.t, raw.Name, string(raw.Data))
	var e event
	require.NoError(sc.t, json.Unmarshal(raw.Data, &e))
	if _, testing := sc.t.(*testing.T); testing {
		requireSchema(sc.t, object{"$ref": schemaPrefix + "Event"}, raw.Data)
	}
	if sc.bytes += len(raw.Data); e.Cursor != "" {
		require.Equal(sc.t, e.Cursor, raw.ID)
		sc.cursor = raw.ID
	}
	if e.Reset {
		sc.entries, sc.resets = nil, sc.resets+1
	}
	sc.entries = append(sc.entries, e.Entries...)
	if e.Info != nil {
		sc.info = core.ConversationInfo{}
		require.NoError(sc.t, json.Unmarshal(e.Info, &sc.info))
	}
	if e.Live != nil && e.Live.Reset {
		sc.text = e.Live.Text
	} else if e.Live != nil {
		sc.text += e.Live.Text
	}
}

func (sc *screen) until(done func() bool) {
	sc.t.Helper()
	for !done() {
		sc.next()
	}
}

func (sc *screen) ended() bool { return sc.info.Last != nil && sc.info.Last.Status.Ended() }
