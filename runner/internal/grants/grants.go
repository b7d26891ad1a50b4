//go:build !wasip1

// Package grants works out which paths a sandbox shows: the system's, those of the toolchains on
// PATH and those that the user names, less whatever must stay hidden.
package grants

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/perdure/perdure/runner/internal/sandbox"
)

// system lists what every command may read. /etc is not there whole: it holds keys and password
// hashes, which a command that runs as root could read.
var system = [...]string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store",
	"/etc/alternatives", "/etc/ld.so.cache", "/etc/ld-musl-*", "/etc/passwd", "/etc/group", "/etc/nsswitch.conf",
	"/etc/hosts", "/etc/resolv.conf", "/etc/services", "/etc/protocols", "/etc/localtime", "/etc/os-release",
	"/etc/mime.types", "/etc/fonts", "/etc/java*", "/etc/maven/m2.conf", "/etc/ssl/certs", "/etc/ssl/cert.pem",
	"/etc/ssl/openssl.cnf", "/etc/ca-certificates/extracted", "/etc/pki/tls/certs", "/etc/pki/tls/cert.pem",
	"/etc/pki/ca-trust", "/etc/crypto-policies",
}

// Request names paths. All are absolute.
type Request struct {
	Read, Write []string
	// Workspaces is the workspace, or the folder that holds them all.
	Workspaces string
	// Hidden paths are in no grant.
	Hidden []string
}

// Set is the paths that all of a runner's commands share.
type Set struct {
	Paths []sandbox.Path
	Links map[string]string
	// Env tells version managers where they are, since HOME is another folder inside.
	Env []string

	hidden []string
	// unsafe are the places where a command could put a link, to have a later runner grant its target.
	unsafe []string
}

// Resolve finds the paths on this machine.
func Resolve(request Request) (*Set, error) {
	s := &Set{Links: map[string]string{}, unsafe: []string{request.Workspaces, Actual(request.Workspaces)}}
	// A sandbox has its own /proc and /dev, which a grant of / must not cover.
	for _, path := range append([]string{"/proc", "/dev"}, request.Hidden...) {
		s.hidden = append(s.hidden, Actual(path))
	}
	for _, path := range slices.Concat(request.Read, request.Write) {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("cannot grant a path: %w", err)
		}
		if i := slices.IndexFunc(s.hidden, func(hidden string) bool { return Within(Actual(path), hidden) }); i >= 0 {
			return nil, fmt.Errorf("cannot grant %s: commands must not see %s", path, s.hidden[i])
		}
	}
	for _, path := range request.Write {
		if err := CheckWritable(path, s.hidden); err != nil {
			return nil, err
		}
		s.grant(path, true)
		s.unsafe = append(s.unsafe, path, Actual(path))
	}
	for _, pattern := range system {
		paths, _ := filepath.Glob(pattern) // the patterns are valid
		for _, path := range paths {
			s.grant(path, false)
		}
	}
	for _, path := range slices.Concat(request.Read, s.toolchains()) {
		s.grant(path, false)
	}
	return s, nil
}

// CheckWritable refuses a folder that holds something hidden.
func CheckWritable(folder string, hidden []string) error {
	for _, path := range hidden {
		if Within(Actual(path), Actual(folder)) {
			return fmt.Errorf("%s must be kept from the agent, but lies inside %s, which it may change: move one of them", path, folder)
		}
	}
	return nil
}

// Within reports whether path is folder or lies below it.
func Within(path, folder string) bool {
	const slash = string(filepath.Separator)
	return strings.HasPrefix(path+slash, strings.TrimSuffix(folder, slash)+slash)
}

func withinAny(path string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return Within(path, folder) })
}

// Actual resolves the symbolic links in as much of an absolute path as exists.
func Actual(path string) string {
	if actual, err := filepath.EvalSymlinks(path); err == nil {
		return actual
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Actual(parent), filepath.Base(path))
	}
	return path
}

// planted reports whether a command could have chosen where a path leads.
func (s *Set) planted(path string) bool {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if withinAny(Actual(path), s.unsafe) {
			return true
		}
	}
	return false
}

func (s *Set) grant(path string, writable bool) {
	actual, err := filepath.EvalSymlinks(path)
	if err != nil || s.planted(path) {
		return
	}
	if actual != path {
		s.Links[path] = actual
	}
	s.add(actual, writable)
}

// add grants a folder that holds something hidden piece by piece, around that thing.
func (s *Set) add(path string, writable bool) {
	covers := func(p sandbox.Path) bool { return Within(path, p.Source) && (p.Writable || !writable) }
	if withinAny(path, s.hidden) || slices.ContainsFunc(s.Paths, covers) {
		return
	}
	if !slices.ContainsFunc(s.hidden, func(hidden string) bool { return Within(hidden, path) }) {
		s.Paths = append(s.Paths, sandbox.Path{Source: path, Target: path, Writable: writable})
		return
	}
	entries, _ := os.ReadDir(path) // what cannot be listed is not granted
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if target, err := os.Readlink(child); err == nil {
			s.Links[child] = target
		} else {
			s.add(child, writable)
		}
	}
}
