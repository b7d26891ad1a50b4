//go:build !wasip1

package config

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/perdure/perdure/internal/cli/local"
)

const (
	// shortestKey keeps a stand-in such as "ollama" from being found in every file that has the word.
	shortestKey = 12
	// The search is bounded, since each start pays for it.
	searchDepth   = 3
	searchFolders = 500
	searchNames   = 1000 // of one folder below the workspace

	devVars = ".dev.vars"
)

var (
	exampleName = regexp.MustCompile(`(?i)example|sample|template`)
	// writtenOut finds a line that holds a variable's value itself, and no <blank> or command that gives it.
	// It goes by lines, since a file such as .envrc is a script.
	writtenOut = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*[=:][ \t]*(?:'([^\s'<]+)'|"?([^\s"'<$\x60]+)"?)(?:[\s;]|$)`)
)

// CheckWorkspace refuses a folder in which a settings file holds one of Perdure's keys. Hiding the
// file would not hold: Landlock cannot take one file out of a folder that commands may write.
// Used names the variables that the agent's own code may read.
func (c *Config) CheckWorkspace(home local.Home, workspace string, used []string) error {
	if local.Within(workspace, string(home)) {
		return nil // every runner refuses that, with better advice
	}
	keys := c.keys(used)
	if token, err := os.ReadFile(home.Path("token")); err == nil {
		keys = append(keys, key{"PERDURE_TOKEN", strings.TrimSpace(string(token))})
	}
	for _, path := range slices.Concat(c.Files, settingsFiles(workspace)) {
		if !local.Within(workspace, path) { // a link that leads out is not followed for the agent
			continue
		}
		name := c.keyIn(path, keys)
		if name == "" {
			continue
		}
		advice := fmt.Sprintf("move it to %s, or to the environment", home.Path(DotEnv))
		switch {
		case filepath.Dir(path) == string(home):
			advice = "it is a link into the workspace, so put a real file in its place"
		case filepath.Ext(path) == ".toml":
			advice += ", and write ${NAME} in its place"
		case strings.HasPrefix(filepath.Base(path), devVars):
			advice = "keep the file outside the workspace, and name it with wrangler's --env-file"
		case !slices.Contains(ownTokens, name):
			advice += ". A key of the project's own may stay, if it is another one and the file is not trusted"
		}
		return fmt.Errorf("the agent could read %s in %s: %s", name, path, advice)
	}
	return nil
}

// keyIn names a key that a file holds, if any.
func (c *Config) keyIn(path string, keys []key) string {
	s, err := read(path)
	if err != nil {
		return ""
	}
	for _, k := range keys {
		if given, ok := c.dotenvs[path][k.name]; ok && strings.TrimSpace(given) == k.value ||
			len(k.value) >= shortestKey && s.mentions(k.value) {
			return k.name
		}
	}
	if exampleName.MatchString(filepath.Base(path)) {
		return ""
	}
	// These are the keys of another process, such as a Worker's in .dev.vars.
	for _, match := range writtenOut.FindAllStringSubmatch(s.plain(), -1) {
		name, value := match[1], match[2]+match[3]
		if slices.Contains(ownTokens, name) && len(value) >= shortestKey && !strings.Contains(value, "://") {
			return name
		}
	}
	return ""
}

// settingsFiles lists the files under root that are named like settings, nearest first.
func settingsFiles(root string) (paths []string) {
	type folder struct {
		path  string
		depth int
	}
	for queue, i := []folder{{root, 0}}, 0; i < len(queue); i++ {
		most := searchNames
		if i == 0 {
			most = -1
		}
		for _, entry := range firstEntries(queue[i].path, most) {
			switch name := entry.Name(); {
			case !entry.IsDir():
				if isSettings(strings.ToLower(name)) {
					paths = append(paths, filepath.Join(queue[i].path, name))
				}
			case queue[i].depth < searchDepth && len(queue) < searchFolders && name != ".git" && name != "node_modules":
				queue = append(queue, folder{filepath.Join(queue[i].path, name), queue[i].depth + 1})
			}
		}
	}
	return paths
}

// firstEntries lists up to n of a folder's entries, or all for -1, in order of name. What cannot be
// listed holds nothing that can be found.
func firstEntries(path string, n int) []os.DirEntry {
	folder, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }() // it was only read
	entries, _ := folder.ReadDir(n)
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

func isSettings(name string) bool {
	return name == TOML || strings.HasPrefix(name, DotEnv) || strings.HasSuffix(name, DotEnv) || strings.HasPrefix(name, devVars)
}
