//go:build !wasip1

package grants

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
)

// managers maps the folder of a version manager to the variable by which it finds itself.
func managers() map[string]string {
	return map[string]string{
		".pyenv": "PYENV_ROOT", ".rbenv": "RBENV_ROOT", ".nodenv": "NODENV_ROOT", ".goenv": "GOENV_ROOT",
		".nvm": "NVM_DIR", ".asdf": "ASDF_DATA_DIR", ".volta": "VOLTA_HOME", ".sdkman": "SDKMAN_DIR",
		"mise": "MISE_DATA_DIR", ".linuxbrew": "HOMEBREW_PREFIX",
	}
}

// installationMarks are found only at the top of a toolchain: of Go, Java, conda and Python.
var installationMarks = [...]string{"pkg/tool", "lib/modules", "conda-meta", "pyvenv.cfg"}

// linkedPrograms are followed if they are links, as from ~/.local/bin to where they are installed.
var linkedPrograms = [...]string{"go", "node", "npm", "python", "python3", "java", "mvn", "ruby"}

// toolchains returns what the programs on PATH need, and never the home folder itself.
func (s *Set) toolchains() (paths []string) {
	home, _ := os.UserHomeDir()
	home = Actual(cmp.Or(home, "/"))
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if folder = filepath.Clean(folder); !filepath.IsAbs(folder) || !exists(folder) || s.planted(folder) {
			continue
		}
		paths = append(paths, s.installation(Actual(folder), home)...)
		paths = append(paths, folder)
		for _, name := range linkedPrograms {
			target, err := os.Readlink(filepath.Join(folder, name))
			if err == nil && !s.planted(target) {
				paths = append(paths, s.installation(filepath.Dir(Actual(filepath.Join(folder, name))), home)...)
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return Within(home, Actual(path)) })
}

// installation returns the parts of the toolchain to which a folder of programs belongs.
func (s *Set) installation(programs, home string) []string {
	known := managers()
	for folder := programs; folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if variable, ok := known[filepath.Base(folder)]; ok {
			s.setEnv(variable, folder)
			return []string{folder}
		}
	}
	top := filepath.Dir(programs)
	switch {
	case filepath.Base(programs) != "bin" || Within(home, top):
		return []string{programs}
	case exists(filepath.Join(programs, "rustup")): // the folder above holds registry credentials
		rustup := cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(home, ".rustup"))
		s.setEnv("RUSTUP_HOME", rustup)
		return []string{programs, rustup}
	case slices.ContainsFunc(installationMarks[:], func(mark string) bool { return exists(filepath.Join(top, mark)) }):
		return []string{top}
	}
	return []string{programs, filepath.Join(top, "lib"), filepath.Join(top, "libexec"), filepath.Join(top, "include")}
}

func (s *Set) setEnv(name, value string) {
	if !slices.Contains(s.Env, name+"="+value) {
		s.Env = append(s.Env, name+"="+value)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
