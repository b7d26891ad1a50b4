//go:build !wasip1

package hosttest_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/internal/hosttest"
)

// BenchmarkChromiumSteps times a task of 1,000 steps, each one commit to IndexedDB.
func BenchmarkChromiumSteps(b *testing.B) {
	for _, synchronous := range []string{"full", "normal"} {
		b.Run(synchronous, func(b *testing.B) {
			vars := map[string]string{"PERDURE_TOKEN": token, "PERDURE_SYNCHRONOUS": synchronous}
			h := hosttest.New(b, hosttest.Config{Kind: hosttest.Chromium, Module: hosttest.Module(b, hosttest.Probe), Vars: vars})
			for jobs := 1; b.Loop(); jobs++ {
				require.NoError(b, read(send(b.Context(), h, "s/job?steps=1000", nil)).err)
				require.Equal(b, fmt.Sprint(jobs), read(send(b.Context(), h, fmt.Sprint("s/finished?wait=100&count=", jobs), nil)).text)
			}
		})
	}
}
