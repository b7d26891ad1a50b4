//go:build unix

package scale

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/perdure/perdure/storage"
	"github.com/perdure/perdure/storage/sqlite"
)

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func fileRig(b *testing.B) *rig {
	path := filepath.Join(b.TempDir(), "space.db")
	return newRig(b, func() storage.Store {
		store, err := sqlite.Open(path, sqlite.Options{Relaxed: true})
		require.NoError(b, err)
		return store
	})
}

// BenchmarkGo runs each workload on SQLite at its usual size and at ten times that. It reports the
// larger size and its time, and growth: its processor time over that of the smaller. Ten is linear.
func BenchmarkGo(b *testing.B) {
	reportGrowth(b,
		abortTree, races, signals, timers, queue, line, pendingQuestions, questionsUnderMaxRuns, parallelCalls, nestedCalls, bystanders,
		largeMessage, reopen, compaction, replay, manyForks, deepForks, prune, deleteInLargeFile, deleteFamily,
	)
}

func reportGrowth(b *testing.B, workloads ...workload) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			var usual, large cost
			for b.Loop() {
				usual, large = fileRig(b).measure(w, w.usual), fileRig(b).measure(w, 10*w.usual)
			}
			b.ReportMetric(float64(large.wall), "ns/op")
			b.ReportMetric(float64(10*w.usual), "size")
			b.ReportMetric(milliseconds(large.processor), "cpu-ms")
			b.ReportMetric(float64(large.processor)/float64(usual.processor), "growth")
		})
	}
}
