package wasmtime_test

import (
	"testing"

	"github.com/perdure/perdure/wasm/internal/enginetest"
	"github.com/perdure/perdure/wasm/wasmtime"
)

func TestHost(t *testing.T) { enginetest.Run(t, wasmtime.Open) }

func BenchmarkHost(b *testing.B) { enginetest.Benchmark(b, wasmtime.Open) }
