package wasmtime

// The binding's library lacks the note that says so, and would make the whole program's stack executable.

// #cgo linux LDFLAGS: -Wl,-z,noexecstack
import "C"
