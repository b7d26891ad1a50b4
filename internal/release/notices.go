//go:build !wasip1

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// uiLibraries are the npm packages that are bundled into the web UI.
var uiLibraries = []string{"@preact/signals", "@preact/signals-core", "diff", "dompurify", "marked", "preact"}

var licenceFile = regexp.MustCompile(`(?i)^(licen[sc]e|copying|notice)([-.]\w+)?$`)

// writeNotices gathers into dir the licences of what is built into the package pkg.
func writeNotices(ctx context.Context, dir string, env []string, pkg string, npmPackages []string) error {
	const format = `{{if eq .ImportPath "runtime"}}Go {{.Root}}{{end}}{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}`
	list := exec.CommandContext(ctx, "go", "list", "-deps", "-f", format, pkg)
	list.Env = env
	listing, err := output(list)
	if err != nil {
		return err
	}
	folders := map[string]string{}
	for line := range strings.SplitSeq(listing, "\n") {
		name, folder, _ := strings.Cut(line, " ")
		folders[name] = folder
	}
	for _, name := range npmPackages {
		folders[name] = filepath.Join("node_modules", name)
	}
	var text strings.Builder
	text.WriteString("Perdure is built with the following software, under these licences.\n")
	for _, name := range slices.Sorted(maps.Keys(folders)) {
		files, err := os.ReadDir(folders[name])
		files = slices.DeleteFunc(files, func(f os.DirEntry) bool { return !licenceFile.MatchString(f.Name()) || f.IsDir() })
		if err != nil || len(files) == 0 {
			return fmt.Errorf("no licence of %s was found in %s", name, folders[name])
		}
		for _, file := range files {
			licence, err := os.ReadFile(filepath.Join(folders[name], file.Name()))
			if err != nil {
				return err
			}
			fmt.Fprintf(&text, "\n==== %s ====\n\n%s", name, licence)
		}
	}
	return os.WriteFile(filepath.Join(dir, "NOTICES"), []byte(text.String()), 0o644)
}
