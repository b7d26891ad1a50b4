//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/api/move"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/internal/hosttest"
	"github.com/perdure/perdure/model/scripted"
)

var (
	native = Kind{"native", func(perdure, _ string) hosttest.Config {
		return hosttest.Config{Kind: hosttest.Program, Command: []string{perdure, "serve", "--listen", hosttest.Address}}
	}}
	wazero = Kind{"wazero", func(perdure, module string) hosttest.Config {
		return hosttest.Config{Kind: hosttest.Program, Command: []string{perdure, "serve", "--listen", hosttest.Address, "--module", module}}
	}}
	node          = javaScript(hosttest.Node)
	durableObject = javaScript(hosttest.Object)
	d1            = javaScript(hosttest.D1)
	chromium      = javaScript(hosttest.Chromium)
)

func javaScript(kind hosttest.Kind) Kind {
	return Kind{string(kind), func(_, module string) hosttest.Config { return hosttest.Config{Kind: kind, Module: module} }}
}

// with changes a kind's configuration.
func (k Kind) with(change func(*hosttest.Config)) Kind {
	return Kind{k.Name, func(perdure, module string) hosttest.Config {
		c := k.Config(perdure, module)
		change(&c)
		return c
	}}
}

func onEach(t *testing.T, kinds []Kind, test func(*testing.T, Kind)) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// The seventh host, wasmtime, runs the suite in its own Go module.
func TestHostSuite(t *testing.T) {
	onEach(t, []Kind{chromium, d1, wazero, durableObject, node, native}, Run)
}

func TestNodeAndGoShareAFileAndItsLock(t *testing.T) {
	t.Parallel()
	r := newRig(t, scripted.New())
	require.NoError(t, os.MkdirAll(r.path("home", "spaces"), 0o700))
	require.NoError(t, os.MkdirAll(r.path(node.Name), 0o700))
	require.NoError(t, os.Symlink(r.path("home", "spaces"), r.path(node.Name, "spaces")))
	inNode, inGo := r.start(node), r.start(native)

	for name, hosts := range map[string][2]*host{"From-Node": {inNode, inGo}, "From-Go": {inGo, inNode}} {
		owner, other := &space{hosts[0], t, name}, &space{hosts[1], t, name}
		g := owner.gate()
		id := owner.play(g.step(), scripted.Echo())
		g.reached()
		require.Contains(t, string(other.expect(503, "POST", "/conversations/c/messages", core.Input{Text: "mine"})), `"owned"`)

		owner.Kill()
		g.open()
		require.NoError(t, other.Restart(t.Context()))
		require.Equal(t, "before\nafter\n", other.answer(id))
		require.Len(t, other.texts("c", core.KindUser), 1)
		g.ranOnce()
		require.JSONEq(t, `{"problems":[]}`, string(other.expect(200, "GET", "/check", nil)))
		require.NoError(t, owner.Restart(t.Context()))
	}
}

// One run starts in a browser, is approved in a Durable Object, and ends under wazero, as on the
// desktop. The workspace stays where it is, in the runner.
func TestAConversationMovesFromABrowserToAnObjectToTheDesktop(t *testing.T) {
	t.Parallel()
	r := newRig(t, scripted.New())
	browser, edge, desktop := r.start(chromium).in(t, "trip"), r.start(durableObject).in(t, "trip"), r.start(wazero).in(t, "trip")
	relocate := func(from, to *space) {
		end := func(s *space) move.Space {
			return move.Space{URL: s.url(), Token: s.Vars["PERDURE_TOKEN"], Client: nethttp.NewClient(nethttp.Options{})}
		}
		require.NoError(t, move.Run(t.Context(), end(from), end(to), nil))
		from.expect(410, "POST", "/conversations/c/messages", core.Input{Text: "too late"})
	}
	grow := func(word string) scripted.Step {
		return scripted.Call("edit", object{"path": "diary", "old_text": "end", "new_text": word + " end"})
	}
	g := browser.gate()
	browser.askForCommands()
	id := browser.play(scripted.Call("write", object{"path": "diary", "content": "end"}), grow("browser"), g.step(), grow("desktop"), scripted.Say("arrived"))
	q := browser.question()

	relocate(browser, edge)
	require.Equal(t, q, edge.question())
	edge.expect(204, "POST", "/questions/"+q.ID+"/answer", object{"approve": true})
	g.reached()

	relocate(edge, desktop)
	g.open()
	require.Equal(t, "arrived", desktop.answer(id))
	require.Equal(t, "before\nafter\n", desktop.texts("c", core.KindTool)[2])
	require.Equal(t, "browser desktop end", r.read("diary"))
	g.ranOnce()
}

func TestTheRigNoticesASecretAndAProcess(t *testing.T) {
	r := &rig{dir: t.TempDir()}
	require.NoError(t, os.WriteFile(r.path("store"), []byte("\x00the key\x00"), 0o600))
	_, _ = r.Write([]byte("error: bad token"))
	require.Len(t, r.leaks([]string{"key", "token"}), 2)

	stray := exec.Command("sleep", "100")
	stray.Dir = r.dir
	require.NoError(t, stray.Start())
	require.Len(t, processesIn(r.dir), 1)
	require.NoError(t, stray.Process.Kill())
	require.Error(t, stray.Wait())
	require.Empty(t, processesIn(r.dir))
}
