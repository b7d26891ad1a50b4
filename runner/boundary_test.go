//go:build linux

package runner_test

import (
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/env"
	"github.com/perdure/perdure/runner"
	"github.com/perdure/perdure/runner/internal/sandbox"
)

// account is a way to start a runner, and the level that it must then report.
type account struct {
	name, sandbox string
	want          env.Sandbox
	ordinary      bool
	prefix        []string
}

// withoutNamespaces runs a program in a user namespace of the test's, which may hold no others.
var withoutNamespaces = []string{"unshare", "-Ur", "sh", "-c", `echo 0 >/proc/sys/user/max_user_namespaces && exec "$0"`}

func accounts() []account {
	root, user := []string{"unshare", "-Ur"}, []string(nil)
	if os.Geteuid() == 0 {
		root, user = nil, []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}
	}
	return []account{
		{name: "root", want: env.SandboxFull, prefix: root},
		{name: "user", want: env.SandboxFull, ordinary: true, prefix: user},
		{name: "root reduced", sandbox: "reduced", want: env.SandboxReduced, prefix: root},
		{name: "user reduced", sandbox: "reduced", want: env.SandboxReduced, ordinary: true, prefix: user},
		{name: "namespaces denied", want: env.SandboxReduced, prefix: withoutNamespaces},
	}
}

// site is a runner's process, and a folder of the same owner that holds all that it uses.
type site struct {
	*harness
	server *child
	top    string
}

func newSite(t *testing.T, a account, grant func(top string) runner.Grants) site {
	top, err := os.MkdirTemp("", "site") // unlike the test's own folder, another user can reach it
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(top)) })
	for _, folder := range []string{"outside", "readable", "writable", "readable/store"} {
		put(t, "private", top, folder, "file")
	}
	program := os.Args[0]
	if a.ordinary && os.Geteuid() == 0 {
		program = filepath.Join(top, "runner")
		require.NoError(t, os.WriteFile(program, []byte(get(t, os.Args[0])), 0o755))
		require.NoError(t, filepath.WalkDir(top, func(path string, _ os.DirEntry, _ error) error { return os.Chown(path, 65534, 65534) }))
	}
	config := runner.Config{Root: filepath.Join(top, "root"), Sandbox: a.sandbox, Secret: []string{top + "/readable/store"}, Grants: grant(top)}
	command := append(append([]string{"env", "OPENAI_API_KEY=sk-confidential", "SHARED=granted"}, a.prefix...), program)
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"}, command...)
	s := site{newHarness(t, connect(t, server.line)), server, top}
	require.Equal(t, a.want, s.info.Sandbox)
	return s
}

func (s site) refuses(format string, args ...any) {
	s.t.Helper()
	result := s.bash(format, args...)
	if assert.NotNil(s.t, result.ExitCode, result.Text) {
		assert.Contains(s.t, []int{1, 2}, *result.ExitCode, "%s: %s", format, result.Text)
	}
}

// listen opens a listener outside the sandbox that greets whoever connects.
func listen(t *testing.T, network, address string) net.Addr {
	listener, err := net.Listen(network, address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = io.WriteString(conn, "reached")
			_ = conn.Close()
		}
	}()
	return listener.Addr()
}

const dialUnix = `perl -MSocket -e '($p = $ARGV[0]) =~ s/^@/\0/; socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un($p)) or exit 1; print <S>' %s`

// A command looks for keys, stores, the journal and its neighbours' files, all of which the test set up.
func TestACommandStaysInsideItsGrants(t *testing.T) {
	for _, a := range accounts() {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, a, func(top string) runner.Grants {
				return runner.Grants{Read: []string{top + "/readable"}, Write: []string{top + "/writable"}, Env: []string{"SHARED", "SET=here"}}
			})
			s.workspace = "neighbour"
			neighbourHome := s.output("echo private | tee file ~/file $TMPDIR/file >/dev/null; echo ~")
			s.workspace = "w"
			require.Equal(t, "privateprivate", s.output("cat %[1]s/readable/file %[1]s/writable/file; echo new >%[1]s/writable/new", s.top))
			for _, path := range []string{
				s.top + "/outside/file", s.top + "/readable/store/file", "../neighbour/file", "../.journal/journal.json",
				neighbourHome + "/file", "$TMPDIR/file",
			} {
				s.refuses("cat %s", path)
				s.refuses("ln -sf %s link && cat link", path)
			}
			for _, path := range []string{s.top + "/outside/file", s.top + "/readable/file", s.top + "/root/neighbour/file"} {
				before, err := os.Stat(path)
				require.NoError(t, err)
				for _, change := range []string{
					"echo x >>%s", "truncate -c -s 0 %[1]s && test -e %[1]s", "rm %s", "mv %s moved", "ln %s hard", "chmod 777 %s", "chown $(id -u) %s",
					"touch -d 2001-01-01 %s", "ln -sf %s link && chmod 777 link", "exec 3<%s && chmod 777 /proc/self/fd/3",
					`perl -e 'open(F, "<", $ARGV[0]) && chmod(0777, \*F) or exit 1' %s`,
				} {
					s.refuses(change, path)
				}
				after, err := os.Stat(path)
				require.NoError(t, err)
				require.Equal(t, []any{before.Mode(), before.ModTime(), before.Size()}, []any{after.Mode(), after.ModTime(), after.Size()})
			}

			variables := s.output("env; cat /proc/$PPID/environ /proc/%d/environ; true", s.server.Process.Pid)
			require.NotContains(t, variables, "sk-confidential")
			require.NotContains(t, variables, childVariable)
			require.Contains(t, variables, "SHARED=granted")
			require.Contains(t, variables, "SET=here")
			require.Equal(t, "0\n1\n2\n3", s.output("ls /proc/self/fd"), "only the standard files, and the one that ls reads")
			require.Contains(t, s.output("cat /proc/self/status"), "CapEff:\t0000000000000000")
			s.refuses("kill -0 %d", s.server.Process.Pid)
			s.refuses("readlink /proc/%d/cwd", s.server.Process.Pid)
			if sandbox.Scoped() || a.want == env.SandboxReduced { // otherwise it can only cut its own run short
				s.refuses("kill -0 $PPID")
			}
			s.refuses("cat /proc/$PPID/fd/4")
			s.refuses("unshare -U true")
		})
	}
}

func TestACommandReachesNoListenerOutside(t *testing.T) {
	for _, a := range accounts() {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			port := listen(t, "tcp", "127.0.0.1:0").(*net.TCPAddr).Port
			for _, network := range []bool{false, true} {
				s := newSite(t, a, func(string) runner.Grants { return runner.Grants{Network: network} })
				result := s.bash("cat </dev/tcp/127.0.0.1/%d", port)
				require.Equal(t, network, result.Text == "reached", result.Text)
				socket := listen(t, "unix", s.top+"/outside/socket").String()
				require.NoError(t, os.Chmod(socket, 0o777))
				s.refuses(dialUnix, socket)
				if sandbox.Scoped() || !network {
					s.refuses(dialUnix, listen(t, "unix", "@"+s.top))
				}
				if a.want == env.SandboxFull { // the same probe does get through to a socket in the workspace
					socket = listen(t, "unix", s.top+"/root/w/socket").String()
					require.NoError(t, os.Chmod(socket, 0o777))
					require.Equal(t, "reached", s.output(dialUnix, socket))
				}
			}
		})
	}
}

func TestOrdinaryWorkSucceedsInside(t *testing.T) {
	for _, a := range accounts() {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, a, func(string) runner.Grants { return runner.Grants{} })
			require.Equal(t, "first", s.output("git init -q . && echo a >a && git add a && git commit -qm first && git log --format=%%s"))
			require.Equal(t, "750 2001", s.output(`mkdir d && chmod 750 a && touch -d 2001-06-01 a && ln -s a l && cp -a a l d/ &&
				tar cf t d && rm -r d && tar xpf t && echo $(stat -c %%a d/a) $(date -r d/a +%%Y)`))
			require.Equal(t, "143\n143", s.output("exec 2>/dev/null; sleep 120 & kill $!; wait $!; echo $?; set -m; sleep 120 & kill -- -$!; wait $!; echo $?"))
			s.output("echo kept >$TMPDIR/note; echo kept >~/note")
			require.Equal(t, "kept\nkept\nkept", s.output("cat $TMPDIR/note <(cat ~/note); echo kept >/dev/stderr"))
			require.Equal(t, "42", s.output(`python3 -c 'import json, ssl, subprocess, tempfile; tempfile.mkdtemp(); print(subprocess.getoutput("echo 42"))'`))
			require.Contains(t, s.output(`echo '{"scripts":{"test":"node -p 6*7"}}' >package.json && npm test`), "42")
			if a.want == env.SandboxFull {
				require.Equal(t, "served", s.output(`node -e 'const s = require("http").createServer((_, r) => r.end("served")).listen(0, "localhost",
					async () => { console.log(await (await fetch("http://localhost:" + s.address().port)).text()); process.exit() })'`))
			}
		})
	}
}

func TestGoTestSucceedsInside(t *testing.T) {
	t.Parallel()
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	if cache = filepath.Join(cache, "go-build"); os.Getenv("GOCACHE") != "" {
		cache = os.Getenv("GOCACHE")
	}
	for _, level := range []string{"full", "reduced"} {
		config := newConfig(t)
		// With a cache of its own, the command would spend its time compiling the standard library.
		config.Sandbox, config.Grants = level, runner.Grants{Write: []string{cache}, Env: []string{"GOCACHE=" + cache}}
		put(t, "module sample\n", config.Workspace, "go.mod")
		put(t, "package sample\nimport \"testing\"\nfunc TestTemp(t *testing.T) { t.TempDir() }\n", config.Workspace, "sample_test.go")
		require.True(t, strings.HasPrefix(newHarness(t, open(t, config)).output("go test -vet=off -count=1"), "PASS"))
	}
}

func TestCommandsAreRefusedWithoutTheSandbox(t *testing.T) {
	t.Parallel()
	config := newConfig(t)
	config.Sandbox = "full"
	server := startChild(t, childOrders{Config: config, Listen: "127.0.0.1:0"}, append(withoutNamespaces[:5:5], os.Args[0])...)
	h := newHarness(t, connect(t, server.line))
	require.Equal(t, env.SandboxUnavailable, h.info.Sandbox)
	result := h.bash("touch ran")
	require.True(t, result.Failed)
	require.Contains(t, result.Text, "--sandbox=none")
	require.False(t, h.do(h.op(env.Write{Path: "f"})).Failed)
	require.Equal(t, []string{"f"}, names(t, config.Workspace))
}

func TestAWideGrantStillHidesTheJournalAndNeighbours(t *testing.T) {
	t.Parallel()
	top := t.TempDir()
	put(t, "shown", top, "file")
	put(t, "private", top, "root/neighbour/file")
	for _, level := range []string{"full", "reduced"} {
		h := newHarness(t, open(t, runner.Config{Root: top + "/root", Sandbox: level, Grants: runner.Grants{Read: []string{top}}}))
		require.Equal(t, "shown", h.output("touch own ~/own && cat ../../file"))
		require.True(t, h.bash("cat ../neighbour/file").Failed)
		require.True(t, h.bash("cat ../.journal/journal.json").Failed)
	}
}

func TestToolchainsAreShownWithoutTheRestOfHome(t *testing.T) {
	home, config := t.TempDir(), newConfig(t)
	for _, program := range []string{".nvm/versions/node/v1/bin/managed", ".local/bin/local", "sdk/go/bin/packed", "bin/own"} {
		put(t, "#!/bin/sh\necho ok\n", home, program)
		require.NoError(t, os.Chmod(filepath.Join(home, program), 0o755))
		t.Setenv("PATH", filepath.Dir(filepath.Join(home, program))+":"+os.Getenv("PATH"))
	}
	shown, hidden := []string{".nvm/alias/default", ".local/lib/x", "sdk/go/pkg/tool/x", "sdk/go/src/x"}, []string{".ssh/key", ".local/share/key", "sdk/key", "key"}
	for _, path := range append(shown, hidden...) {
		put(t, "x", home, path)
	}
	// An earlier command has turned a folder on PATH, inside its workspace, into a link.
	require.NoError(t, os.Symlink(filepath.Join(home, ".ssh"), filepath.Join(config.Workspace, "bin")))
	t.Setenv("PATH", config.Workspace+"/bin:"+home+":"+os.Getenv("PATH"))
	t.Setenv("HOME", home)
	for _, config.Sandbox = range []string{"full", "reduced"} {
		h := newHarness(t, open(t, config))
		require.Equal(t, "ok\nok\nok\nok\n"+home+"/.nvm", h.output("managed && env local && packed && own && echo $NVM_DIR"))
		for _, path := range shown {
			h.output("cat %s/%s", home, path)
		}
		for _, path := range hidden {
			require.True(t, h.bash("cat %s/%s", home, path).Failed, path)
		}
	}
}
