package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"
)

const (
	chunk        = 1 << 20 // of large reads and writes
	perFolder    = 1000
	choreThreads = 16 // for work that is not timed
)

// run is one load under way. Its files are known by number.
type run struct {
	load
	target Target
	opts   Options
	dir    string

	madeFolders []string
	begun       atomic.Int64 // writes; the files from this number on do not exist
	done        atomic.Int64 // of the present stage
}

func (r *run) folders() int { return (r.files + perFolder - 1) / perFolder }

func (r *run) folder(file int) string { return r.dir + "/" + strconv.Itoa(file%r.folders()) }

func (r *run) path(file int) string { return r.folder(file) + "/" + strconv.Itoa(file) }

func (r *run) content(file int) content {
	return content(content(xxh3.HashStringSeed(r.name, r.opts.Seed)).word(int64(file)))
}

// reader is not the file's writer, if there is another client.
func (r *run) reader(file int) FS { return r.target.client(file + 1) }

func (r *run) shuffled() []int { return rand.New(rand.NewPCG(r.opts.Seed, 0)).Perm(r.files) }

func (r *run) total() int64 { return int64(r.files) * r.size }

func (r *run) makeFolders(ctx context.Context) error {
	for i, name := 0, r.dir; i <= r.folders(); i, name = i+1, r.folder(i) {
		// A call that was cut short might make a folder that is never removed.
		if err := r.target.client(0).Mkdir(context.WithoutCancel(ctx), name); err != nil {
			return err
		}
		if r.madeFolders = append(r.madeFolders, name); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// remove goes by name, so whatever another program has put in the folder stays.
func (r *run) remove(ctx context.Context) error {
	files := int(r.begun.Load())
	defer r.stage("removing", int64(files))()
	_, err := each(ctx, choreThreads, files, 0, func(ctx context.Context, file int, _ []byte) error {
		defer r.done.Add(1)
		if err := r.target.client(file).Remove(ctx, r.path(file)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	for i := len(r.madeFolders) - 1; i >= 0 && err == nil; i-- {
		err = r.target.client(0).Remove(ctx, r.madeFolders[i])
	}
	return err
}

// stage reports r.done until its result is called.
func (r *run) stage(what string, total int64) (end func()) {
	r.done.Store(0)
	if r.opts.Progress == nil {
		return func() {}
	}
	var reporter sync.WaitGroup
	stop := make(chan struct{})
	reporter.Go(func() {
		for {
			r.opts.Progress(r.done.Load(), total, r.name+": "+what)
			select {
			case <-stop:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
	return func() { close(stop); reporter.Wait() }
}

// each does the items below n on threads that have a buffer each, and times them from a common start.
func each(ctx context.Context, threads, n int, buffer int64, do func(ctx context.Context, item int, buf []byte) error) (time.Duration, error) {
	tasks, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	start := make(chan struct{})
	for range min(threads, n) {
		buf := make([]byte, buffer)
		tasks.Go(func() error {
			for <-start; ctx.Err() == nil; {
				item := int(next.Add(1) - 1)
				if item >= n {
					return nil
				}
				if err := do(ctx, item, buf); err != nil {
					return err
				}
			}
			return ctx.Err()
		})
	}
	began := time.Now()
	close(start)
	err := tasks.Wait()
	return time.Since(began), err
}

// writeFiles writes the next n files durably.
func (r *run) writeFiles(ctx context.Context, threads, n int) (time.Duration, error) {
	return each(ctx, threads, n, min(r.size, chunk), func(ctx context.Context, _ int, buf []byte) error {
		return r.write(ctx, int(r.begun.Add(1)-1), buf)
	})
}

func (r *run) writeAll(ctx context.Context, threads int) (time.Duration, error) {
	defer r.stage("writing", r.total())()
	return r.writeFiles(ctx, threads, r.files)
}

// write lets a call end once it has begun, or a file could appear after its removal.
func (r *run) write(ctx context.Context, file int, buf []byte) error {
	client, data, whole := r.target.client(file), r.content(file), context.WithoutCancel(ctx)
	if r.size <= chunk {
		defer r.done.Add(r.size)
		data.fill(buf, 0)
		return client.WriteFile(whole, r.path(file), buf)
	}
	w, err := client.Create(whole, r.path(file))
	if err != nil {
		return err
	}
	for at := int64(0); at < r.size && err == nil; at += chunk {
		part := buf[:min(chunk, r.size-at)]
		data.fill(part, at)
		if _, err = w.Write(part); err == nil {
			err = ctx.Err()
		}
		r.done.Add(int64(len(part)))
	}
	return errors.Join(err, w.Close())
}

func (r *run) evictAll(ctx context.Context) error {
	_, err := each(ctx, choreThreads, r.files, 0, func(_ context.Context, file int, _ []byte) error {
		return r.reader(file).Evict(r.path(file), 0, 0)
	})
	return err
}

// readAll times one cold read of every file, in shuffled order.
func (r *run) readAll(ctx context.Context, threads int, buffer int64, read func(ctx context.Context, file int, buf []byte) error) (time.Duration, error) {
	defer r.stage("reading", r.total())()
	if err := r.evictAll(ctx); err != nil {
		return 0, err
	}
	order := r.shuffled()
	return each(ctx, threads, r.files, buffer, func(ctx context.Context, i int, buf []byte) error { return read(ctx, order[i], buf) })
}

// readRange reads and checks length bytes, a buffer at a time.
func (r *run) readRange(ctx context.Context, f File, file int, at, length int64, buf []byte) error {
	data := r.content(file)
	for end := at + length; at < end && ctx.Err() == nil; {
		part := buf[:min(int64(len(buf)), end-at)]
		n, err := f.ReadAt(part, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if n < len(part) || !data.matches(part, at) {
			return r.wrong(file, at, len(part))
		}
		at += int64(n)
	}
	return ctx.Err()
}

func (r *run) wrong(file int, at int64, length int) error {
	return fmt.Errorf("WRONG DATA: the %d bytes at offset %d of %s are not those that were written", length, at, r.path(file))
}

// opened calls use between an open and a close.
func (r *run) opened(ctx context.Context, file int, use func(File) error) error {
	f, err := r.reader(file).Open(ctx, r.path(file))
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// rate is the result of having moved every file once.
func (r *run) rate(name, unit string, took time.Duration) Result {
	amount := float64(r.total())
	if unit == FilesPerSecond {
		amount = float64(r.files)
	}
	result := Result{Name: name, Unit: unit, Value: amount / max(took, 1).Seconds(), Seconds: took.Seconds(), Bytes: r.total()}
	if r.target.Cache != "" {
		result.Notes = []string{r.target.Cache}
	}
	return result
}
