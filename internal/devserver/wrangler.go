//go:build !wasip1

package devserver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The versions that are fetched, which are those that the tests run on. An older wrangler does not
// know the Worker's configuration, and npm quietly picks one on a Node that is too old.
const (
	wranglerVersion = "4.173.1"
	nodeVersion     = "24.24.0"
)

// inherited names the variables that wrangler needs of this process. It hands all that it has to the Worker.
var inherited = []string{
	"HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE",
	"SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP", "TMP",
}

// wrangler is the path of that program.
type wrangler string

// findWrangler takes the project's own, the one on the PATH or the one fetched before, if it runs
// and is new enough. Otherwise it fetches one, with a Node of its own, into the user's cache.
func findWrangler(ctx context.Context, project string, note func(format string, args ...any)) (wrangler, error) {
	inFolder := func(dir string) string { return filepath.Join(dir, "node_modules", ".bin", "wrangler") }
	if w, err := usable(ctx, inFolder(project)); err == nil {
		return w, nil
	}
	if w, err := usable(ctx, "wrangler"); err == nil {
		return w, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "perdure", "wrangler-"+wranglerVersion)
	if w, err := usable(ctx, inFolder(dir)); err == nil {
		return w, nil
	}
	if _, err := exec.LookPath("npm"); err != nil {
		return "", errors.New("a local Worker needs wrangler, which is fetched with npm: install Node from https://nodejs.org")
	}
	note("Fetching wrangler %s and Node %s into %s. This happens once.", wranglerVersion, nodeVersion, dir)
	if err := fetch(ctx, dir); err != nil {
		return "", err
	}
	return usable(ctx, inFolder(dir))
}

// fetch installs beside dir and renames, so that an interrupted install is never used.
func fetch(ctx context.Context, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(filepath.Dir(dir), "fetching-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }() // a rename leaves nothing to remove
	manifest := fmt.Sprintf(`{"private":true,"dependencies":{"node":%q,"wrangler":%q}}`, nodeVersion, wranglerVersion)
	if err := os.WriteFile(filepath.Join(temp, "package.json"), []byte(manifest), 0o600); err != nil {
		return err
	}
	npm := exec.CommandContext(ctx, "npm", "install", "--no-audit", "--no-fund", "--loglevel=error")
	npm.Dir = temp
	p, err := start(npm, nil)
	if err != nil {
		return err
	}
	defer p.stop()
	if <-p.exited; !npm.ProcessState.Success() {
		return fmt.Errorf("npm could not fetch wrangler:\n%s", p.lastLines())
	}
	return errors.Join(os.RemoveAll(dir), os.Rename(temp, dir))
}

func usable(ctx context.Context, name string) (wrangler, error) {
	path, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	out, err := wrangler(path).command(ctx, "--version").CombinedOutput()
	if err != nil || slices.Compare(versionIn(string(out)), versionIn(wranglerVersion)) < 0 {
		return "", fmt.Errorf("%s does not run as wrangler %s or later: %s", path, wranglerVersion, strings.TrimSpace(string(out)))
	}
	return wrangler(path), nil
}

func versionIn(text string) (numbers []int) {
	for part := range strings.SplitSeq(regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(text), ".") {
		n, _ := strconv.Atoi(part) // no version counts as 0
		numbers = append(numbers, n)
	}
	return numbers
}

// command runs wrangler on the Node beside it, if there is one, and lets it send nothing to Cloudflare.
func (w wrangler) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, string(w), args...)
	cmd.Env = []string{
		"PATH=" + filepath.Dir(string(w)) + string(os.PathListSeparator) + os.Getenv("PATH"), "NO_COLOR=1",
		"WRANGLER_SEND_METRICS=false", "WRANGLER_HIDE_BANNER=true", "WRANGLER_WRITE_LOGS=false", "CLOUDFLARE_CF_FETCH_ENABLED=false",
	}
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); slices.Contains(inherited, strings.ToUpper(name)) {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	return cmd
}
