package core

import (
	"fmt"
	"slices"
)

// Install adds an extension, or replaces the one of that name. Runs use it from their next turn.
func (s *Space) Install(x Extension) error {
	s.mu.Lock()
	next := slices.Clone(s.extensions)
	if i := slices.IndexFunc(next, func(old Extension) bool { return old.Name == x.Name }); i > 0 {
		next[i] = x
	} else {
		next = append(next, x)
	}
	err := checkExtensions(next)
	if err == nil {
		s.extensions = next
		s.revision++
	}
	s.mu.Unlock()
	if err == nil {
		s.engine.Register(x.Tasks...)
	}
	return err
}

// Uninstall removes an extension. Its tasks that are under way still finish.
func (s *Space) Uninstall(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.extensions = slices.DeleteFunc(slices.Clone(s.extensions), func(x Extension) bool { return name != "" && x.Name == name })
	s.revision++
}

func (s *Space) installed() ([]Extension, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.extensions, s.revision
}

func checkExtensions(extensions []Extension) error {
	names, tools := map[string]bool{}, map[string]bool{}
	for _, x := range extensions {
		if names[x.Name] {
			return fmt.Errorf("%w: each extension needs a name of its own, and %q is not one", ErrInvalid, x.Name)
		}
		names[x.Name] = true
		for _, t := range x.Tools {
			if t.run == nil {
				return fmt.Errorf("%w: the tool %q was not made by NewTool or NewRawTool", ErrInvalid, t.Name)
			} else if tools[t.Name] {
				return fmt.Errorf("%w: two tools are named %q", ErrInvalid, t.Name)
			}
			tools[t.Name] = true
		}
	}
	return nil
}
