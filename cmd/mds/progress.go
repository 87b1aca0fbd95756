package main

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/terracefs/terrace/internal/cli"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/report"
)

// watch shows how far some work has got, by looking now and then, until stop is called. It shows nothing
// of quick work, and passes over a look that fails: the work's own error says more.
func watch(ctx context.Context, look func(context.Context) (report.Progress, error)) (stop func()) {
	// A file costs about as much as this many bytes, which keeps the bar honest among small ones.
	const perFile, redraw = 256 << 10, 250 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		bar := cli.NewProgress(os.Stderr)
		defer bar.Done()
		for nap.Sleep(ctx, redraw) {
			if p, err := look(ctx); err == nil && p.Files > 0 {
				bar.Update(p.BytesDone+perFile*p.FilesDone, p.Bytes+perFile*p.Files, describeProgress(p))
			}
		}
	})
	return func() {
		cancel()
		watcher.Wait()
	}
}

func describeProgress(p report.Progress) string {
	text := fmt.Sprintf("%s of %s", humanize.Comma(p.FilesDone), count(p.Files, "file"))
	if p.Bytes > 0 {
		text += fmt.Sprintf(", %s of %s", size(p.BytesDone), size(p.Bytes))
	}
	return text
}
