module github.com/perdure/perdure/wasm/wasmtime

go 1.26.0

require (
	github.com/bytecodealliance/wasmtime-go v0.39.0
	github.com/perdure/perdure v0.0.0
)

replace github.com/perdure/perdure => ../..
