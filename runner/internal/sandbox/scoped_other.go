//go:build !wasip1 && !(linux && (amd64 || arm64))

package sandbox

// Scoped reports false, since there is no sandbox on this system.
func Scoped() bool { return false }
