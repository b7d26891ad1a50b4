// Command exercise leans on what packing touches: jumps, stack frames, resuming goroutines, and the
// runtime's tables, which collection, stack growth and panics all read.
package main

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"runtime"
	"slices"
	"sync"
)

type box[T any] struct{ value T }

//go:noinline
func (b *box[T]) name() string {
	pc, _, line, _ := runtime.Caller(0)
	return fmt.Sprint(runtime.FuncForPC(pc).Name(), line, b.value)
}

func descend(depth int, random *rand.Rand) (sum uint32) {
	var frame [20]int
	defer func() {
		if r := recover(); r != nil {
			sum = crc32.ChecksumIEEE(fmt.Append(nil, r))
		}
	}()
	if depth == 0 {
		runtime.GC()
		return uint32(frame[20+random.IntN(9)])
	}
	values := random.Perm(depth%50 + 1)
	runtime.Gosched()
	below := descend(depth-1, random)
	slices.Sort(values[1:])
	text, _ := json.Marshal(map[string]any{"values": values, "half": float64(below) / 2})
	return crc32.ChecksumIEEE(digits.ReplaceAll(text, []byte("<$1>")))
}

var digits = regexp.MustCompile(`(\d[13579])+`)

// leave ends a goroutine in each way that there is, under deferred calls that the compiler cannot inline.
func leave(way int, log chan<- string) (result string) {
	for i := range 3 {
		defer func() {
			runtime.Gosched()
			log <- fmt.Sprint(way, i, recover(), result)
		}()
	}
	var missing *box[int]
	var nothing fmt.Stringer
	switch way {
	case 0:
		return fmt.Sprint(missing.value)
	case 1:
		return nothing.String()
	case 2:
		return fmt.Sprint(1 / (way - 2))
	case 3:
		runtime.Goexit()
	}
	return "returned"
}

func main() {
	log := make(chan string)
	for way := range 5 {
		go leave(way, log)
		fmt.Println(<-log, <-log, <-log)
	}

	sums := make([]uint32, 8)
	var wg sync.WaitGroup
	for i := range sums {
		wg.Go(func() { sums[i] = descend(300, rand.New(rand.NewPCG(uint64(i), 7))) })
	}
	wg.Wait()
	fmt.Println(sums, (&box[struct{ A, B string }]{}).name())
}
