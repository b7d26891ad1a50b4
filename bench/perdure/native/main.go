//go:build linux

// Command native is the measured native process. Its argument is a job, as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"

	"github.com/perdure/perdure/bench/perdure/workloads"
	"github.com/perdure/perdure/core"
	"github.com/perdure/perdure/fetch/nethttp"
	"github.com/perdure/perdure/model"
	"github.com/perdure/perdure/storage/sqlite"
)

type job struct {
	workloads.Job
	Dir      string `json:"dir"`
	ModelURL string `json:"modelUrl"`
	Warmup   int    `json:"warmup"`
	Full     bool   `json:"full"`
	Profile  string `json:"profile"`
}

type line struct {
	workloads.Figures
	WallMS       float64 `json:"wall_ms"`
	CPUMS        float64 `json:"cpu_ms"`
	PeakRSSMB    float64 `json:"peak_rss_mb"`
	OpenMS       float64 `json:"open_ms"`
	ProcessCPUMS float64 `json:"process_cpu_ms"`
}

func main() {
	var j job
	err := json.Unmarshal([]byte(os.Args[len(os.Args)-1]), &j)
	if err == nil {
		err = j.measure(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func (j job) open(ctx context.Context, name string) (*core.Space, error) {
	m, err := model.NewOpenAICompatible(model.Options{Name: "scripted", BaseURL: j.ModelURL, APIKey: "unused", ContextWindow: 1e9})
	if err != nil {
		return nil, err
	}
	store, err := sqlite.Open(filepath.Join(j.Dir, name), sqlite.Options{Relaxed: !j.Full})
	if err != nil {
		return nil, err
	}
	space, err := core.Open(ctx, core.Config{Agent: workloads.Agent(), Store: store, Models: core.OneModel(m), HTTP: client})
	if err == nil {
		_, err = workloads.Run(ctx, space, workloads.Job{Workload: "open"})
	}
	return space, err
}

var client = nethttp.NewClient(nethttp.Options{})

func (j job) warmUp(ctx context.Context) error {
	for i := range j.Warmup {
		spare, err := j.open(ctx, fmt.Sprintf("warmup-%d.sqlite", i))
		if err != nil {
			return err
		}
		_, err = workloads.Run(ctx, spare, workloads.Job{Workload: j.Workload, Params: j.Params, Prefix: "warmup"})
		if err := errors.Join(err, spare.Close()); err != nil {
			return err
		}
	}
	return nil
}

func (j job) measure(ctx context.Context) error {
	if err := j.warmUp(ctx); err != nil {
		return err
	}
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		if err != nil {
			return err
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	opening := time.Now()
	space, err := j.open(ctx, "store.sqlite")
	if err != nil {
		return err
	}
	cpu, began := cpuMS(), time.Now()
	figures, err := workloads.Run(ctx, space, j.Job)
	if err != nil {
		return err
	}
	wall, total := time.Since(began), cpuMS()
	err = json.NewEncoder(os.Stdout).Encode(line{figures, ms(wall), total - cpu, peakRSSMB(), ms(began.Sub(opening)), total})
	if err == nil && j.Workload == "sleepers" {
		_, err = workloads.Run(ctx, space, workloads.Job{Workload: "checkSleepers", Params: j.Params})
	}
	return errors.Join(err, space.Close())
}

func ms(d time.Duration) float64 { return d.Seconds() * 1e3 }

func cpuMS() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return ms(time.Duration(usage.Utime.Nano() + usage.Stime.Nano()))
}

func peakRSSMB() float64 {
	var kb float64
	status, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(rest, &kb)
	}
	if err != nil {
		log.Fatal(err)
	}
	return kb / 1024
}
