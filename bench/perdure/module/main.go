// Command module is the measured Wasm module: an ordinary application whose endpoint runs the workloads.
package main

import (
	"github.com/perdure/perdure"
	"github.com/perdure/perdure/bench/perdure/workloads"
)

var app = perdure.App(workloads.Agent())

func main() { app.Main() }
