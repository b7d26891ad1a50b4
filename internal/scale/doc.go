// Package scale measures whether work grows faster than its job. It holds only tests: they compare
// counts at two sizes, and the benchmarks behind `make bench-scale` compare times.
package scale
