//go:build !wasip1

// Package sandbox confines a command. It runs inside the supervisor, whose start-up time is part
// of every command's, so it imports little.
package sandbox

import "github.com/perdure/perdure/env"

// Policy is all that a command may reach.
type Policy struct {
	Level env.Sandbox
	// Paths are ordered so that a folder comes before what is mounted inside it.
	Paths []Path
	// Links are symbolic links to recreate in the mount namespace, from name to target.
	Links   map[string]string
	Network bool
	// Tasks is a hard limit on processes and threads together, where the kernel can set one.
	Tasks int
}

// Path is a granted file or folder.
type Path struct {
	// Source has no symbolic link in it.
	Source string
	// Target is where a mount namespace shows it.
	Target   string
	Writable bool
}

// Command is a program to start.
type Command struct {
	Args, Env []string
	Dir       string
}
