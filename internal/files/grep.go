package files

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/perdure/perdure/env"
)

const (
	maxContext = 20 // lines on each side of a match
	batchFiles = 64
)

// batch is some files of one folder. Workers search batches in any order and their lines are
// gathered in the walk's order, so that a search always gives the same answer.
type batch struct {
	folder string
	names  []string
	done   chan struct{}
	found  findings
}

func (w Workspace) grep(ctx context.Context, start string, a env.Grep) (env.Result, error) {
	pattern, err := compilePattern(a)
	if err != nil {
		return Refusal("%v", err), nil
	}
	wanted, err := globFilter(a.Glob, start)
	if err != nil {
		return Refusal("%v", err), nil
	}
	ctx, cancel := context.WithTimeout(ctx, maxSearchTime)
	defer cancel()
	report := grepReport{limit: bounded(a.Limit, 100, maxText)}
	newScanner := func() *scanner {
		return &scanner{matcher: pattern.newMatcher(), around: bounded(a.Context, 0, maxContext), limit: report.limit}
	}
	file, err := w.FS.Open(start)
	switch {
	case err == nil:
		var found findings
		if newScanner().scan(ctx, file, start, &found) {
			return env.Result{}, errors.New("is a binary file")
		}
		report.add(found)
	case errors.Is(err, ErrFolder):
		err = w.grepTree(ctx, start, wanted, newScanner, &report)
	}
	reportGaps(ctx, &report.page, report.unread)
	return report.result("No matches."), err
}

func (w Workspace) grepTree(ctx context.Context, start string, wanted func(folder, name string) bool, newScanner func() *scanner, report *grepReport) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	workers := max(w.Workers, 1)
	work, ordered := make(chan *batch, 16*workers), make(chan *batch, 16*workers)
	search := walker{Workspace: w, visit: func(folder string, files []Entry) bool {
		var names []string
		for _, file := range files {
			if file.Type.IsRegular() && wanted(folder, file.Name) {
				names = append(names, file.Name)
			}
		}
		for names := range slices.Chunk(names, batchFiles) {
			b := &batch{folder: folder, names: names, done: make(chan struct{})}
			ordered <- b
			work <- b
		}
		return true
	}}
	var running sync.WaitGroup
	var err error
	running.Go(func() {
		err = search.walk(ctx, start)
		close(work)
		close(ordered)
	})
	for range workers {
		running.Go(func() {
			s := newScanner()
			for b := range work {
				w.grepBatch(ctx, s, b)
				close(b.done)
			}
		})
	}
	for b := range ordered {
		<-b.done
		if report.add(b.found); report.full {
			stop()
		}
	}
	running.Wait()
	if !report.full {
		report.unread += search.unread
	}
	return err
}

func (w Workspace) grepBatch(ctx context.Context, s *scanner, b *batch) {
	if ctx.Err() != nil {
		return
	}
	folder, err := w.FS.Folder(b.folder)
	if err != nil {
		b.found.unread++
		return
	}
	defer func() { _ = folder.Close() }()
	for _, name := range b.names {
		if file, err := folder.Open(name); err != nil {
			b.found.unread++
		} else {
			s.scan(ctx, file, join(b.folder, name), &b.found)
		}
		if s.enough(&b.found) {
			return
		}
	}
}

// grepReport gathers findings up to the limits of a result.
type grepReport struct {
	page
	limit, matches, unread int
	full                   bool
}

func (r *grepReport) add(found findings) {
	if r.full {
		return
	}
	r.unread += found.unread
	for _, line := range found.lines {
		if line.kind == separator && len(r.text) == 0 {
			continue
		}
		if line.kind != after && r.matches == r.limit || !r.page.add(line.text) {
			r.leftOut("the first %d matches shown; there are more: give a narrower pattern, path or glob, or a higher limit", r.matches)
			r.full = true
			return
		}
		if line.kind == matched {
			r.matches++
		}
	}
}
