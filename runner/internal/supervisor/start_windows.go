package supervisor

import "errors"

// Start fails: Windows has no inheritable file locks, which make a command run once.
func Start(Spec, Files) (<-chan error, error) {
	return nil, errors.New("commands are not supported on Windows, only the file tools: use WSL 2, or a runner on Linux")
}

// KillStrays does nothing, since no command runs on Windows.
func KillStrays(string) {}
