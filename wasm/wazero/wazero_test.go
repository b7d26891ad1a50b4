//go:build !wasip1

package wazero_test

import (
	"testing"

	"github.com/perdure/perdure/wasm/internal/enginetest"
	"github.com/perdure/perdure/wasm/wazero"
)

func TestHost(t *testing.T) { enginetest.Run(t, wazero.Open) }

func BenchmarkHost(b *testing.B) { enginetest.Benchmark(b, wazero.Open) }
