//go:build !wasip1 && embedmodule

package main

import _ "embed"

// builtIn is the stock agent's module. A release builds it into this folder first; it is never committed.
//
//go:embed agent.wasm
var builtIn []byte
