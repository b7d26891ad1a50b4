//go:build !wasip1 && !embedmodule

package main

// builtIn is empty, since go install builds no module. The build tag embedmodule fills it.
var builtIn []byte
