module github.com/perdure/perdure/wasm/wasmtime

go 1.26.0

require (
	github.com/bytecodealliance/wasmtime-go v0.39.0
	github.com/perdure/perdure v0.0.0
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/ncruces/go-sqlite3 v0.38.0 // indirect
	github.com/ncruces/go-sqlite3-wasm/v6 v6.7.35401 // indirect
	github.com/ncruces/julianday v1.0.0 // indirect
	github.com/tidwall/gjson v1.21.0 // indirect
	github.com/tidwall/match v1.1.1 // indirect
	github.com/tidwall/pretty v1.3.0 // indirect
	go.yaml.in/yaml/v3 v3.0.6 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/perdure/perdure => ../..
