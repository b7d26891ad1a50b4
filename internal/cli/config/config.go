//go:build !wasip1

// Package config gathers the settings of a command from the environment, .env and perdure.toml.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/perdure/perdure/internal/cli/local"
	"github.com/perdure/perdure/internal/settings"
)

// The names of the settings files, in a workspace and in the home.
const (
	TOML   = "perdure.toml"
	DotEnv = ".env"
)

const maxFileBytes = 1 << 20

// Config is the settings, less those given as flags.
type Config struct {
	settings.Settings
	// Files are the files that took effect, and Ignored those in the workspace that are not trusted.
	Files, Ignored []string
	// Mentioned are the variables that a .env sets or a perdure.toml refers to.
	Mentioned []string

	dotenv map[string]string
	// dotenvs has the same variables by their files, with those that a later file hides.
	dotenvs map[string]map[string]string
}

// Getenv returns a variable from the environment, or else from a .env file.
func (c *Config) Getenv(name string) string { return cmp.Or(os.Getenv(name), c.dotenv[name]) }

// Load reads the user's files, then the workspace's if they are trusted, then those that are named.
// A later file wins. The agent can write a file in its workspace, and so could grant itself anything.
func Load(home local.Home, workspace string, named []string) (*Config, error) {
	c := &Config{dotenv: map[string]string{}, dotenvs: map[string]map[string]string{}}
	paths := []string{home.Path(DotEnv), home.Path(TOML), filepath.Join(workspace, DotEnv), filepath.Join(workspace, TOML)}
	isNamed := map[string]bool{}
	for _, path := range named {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		paths, isNamed[path] = append(paths, filepath.Join(filepath.Dir(path), DotEnv), path), true
	}
	var tomls []source
	for i, path := range paths {
		if slices.Contains(paths[i+1:], path) {
			continue
		}
		inWorkspace := !isNamed[path] && filepath.Dir(path) != string(home) && local.Within(workspace, filepath.Dir(path))
		s, err := read(path)
		switch {
		case err != nil && !isNamed[path] && (inWorkspace || errors.Is(err, fs.ErrNotExist)):
			continue // what cannot be read cannot have been trusted
		case err != nil:
			return nil, err
		case inWorkspace && !s.trusted(home):
			if !s.isDotEnv() || s.mentions("PERDURE_", "OPENAI_", "ANTHROPIC_") { // most belong to the project
				c.Ignored = append(c.Ignored, path)
			}
			continue
		case s.isDotEnv():
			c.dotenvs[path] = map[string]string{}
			if err := s.readDotEnv(c.dotenvs[path]); err != nil {
				return nil, err
			}
			maps.Copy(c.dotenv, c.dotenvs[path])
		default:
			tomls = append(tomls, s)
		}
		c.Files = append(c.Files, path)
	}
	for _, s := range tomls {
		if err := c.apply(s); err != nil {
			return nil, err
		}
	}
	c.Mentioned = slices.AppendSeq(c.Mentioned, maps.Keys(c.dotenv))
	fromVariable, err := settings.Read(c.Getenv)
	overlay(reflect.ValueOf(&c.Settings).Elem(), reflect.ValueOf(fromVariable))
	return c, err
}

func read(path string) (source, error) {
	if info, err := os.Stat(path); err != nil {
		return source{}, err
	} else if !info.Mode().IsRegular() || info.Size() > maxFileBytes {
		return source{}, fmt.Errorf("%s is not a settings file of at most 1 MiB", path)
	}
	raw, err := os.ReadFile(path)
	if err != nil {
		return source{}, err
	}
	text, err := Decode(raw)
	return source{path, text}, err
}

func (s source) isDotEnv() bool {
	name := strings.ToLower(filepath.Base(s.path))
	return strings.HasSuffix(name, DotEnv) || strings.HasPrefix(name, DotEnv+".")
}

func (s source) mentions(words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(string(s.text), word) })
}

// readDotEnv words its own error, since the parser's quotes the file and so its keys.
func (s source) readDotEnv(into map[string]string) error {
	vars, err := godotenv.Unmarshal(s.plain())
	if _, nameless := vars[""]; err == nil && !nameless {
		maps.Copy(into, vars)
		return nil
	}
	lines := strings.Split(s.plain(), "\n")
	bad := slices.IndexFunc(lines, func(line string) bool {
		_, err := godotenv.Unmarshal(line + "\n")
		return err != nil
	})
	return fmt.Errorf("%s:%d: a line must be NAME=VALUE, with any quotes closed", s.path, bad+1)
}

func (c *Config) apply(s source) error {
	f, err := s.parse()
	if err != nil {
		return err
	}
	// The variables of MCP servers are replaced where they are used, so that no key is in the settings.
	servers := f.MCP
	f, _ = s.parse() // a second copy, which is expanded
	if err := s.expand(reflect.ValueOf(f).Elem(), func(name string) string {
		c.Mentioned = append(c.Mentioned, name)
		return c.Getenv(name)
	}); err != nil {
		return err
	}
	s.resolveAll(f.Sandbox.Read, f.Sandbox.Write)
	for name, server := range servers {
		if strings.ContainsAny(server.Command, `/\`) {
			server.Command = s.resolve(server.Command)
		}
		if server.Dir != "" {
			server.Dir = s.resolve(server.Dir)
		}
		s.resolveAll(server.Read, server.Write)
		servers[name] = server
	}
	f.MCP = servers
	overlay(reflect.ValueOf(&c.Settings).Elem(), reflect.ValueOf(*f))
	return nil
}

func (s source) resolveAll(lists ...[]string) {
	for _, paths := range lists {
		for i, path := range paths {
			paths[i] = s.resolve(path)
		}
	}
}

// Decode turns a file as an editor saved it into UTF-8 without a byte-order mark.
func Decode(raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	return text, err
}

func userHome() string {
	dir, _ := os.UserHomeDir() // without one, the path will be reported as missing
	return dir
}
