//go:build wasip1

// The stock coding agent as a module, for every host:
//
//	GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -o agent.wasm ./wasm/agent
package main

import (
	"github.com/perdure/perdure"
	"github.com/perdure/perdure/internal/stock"
)

var app = perdure.AppFrom(stock.Agent)

func main() { app.Main() }
