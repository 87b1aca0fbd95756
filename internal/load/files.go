package load

import (
	"context"
	"time"
)

func (r *run) small(ctx context.Context) ([]Result, error) {
	wrote, err := r.writeAll(ctx, r.opts.Threads)
	if err != nil {
		return nil, err
	}
	read, err := r.readAll(ctx, r.opts.Threads, r.size, func(ctx context.Context, file int, buf []byte) error {
		data, err := r.reader(file).ReadFile(ctx, r.path(file), buf)
		if err == nil && (int64(len(data)) != r.size || !r.content(file).matches(data, 0)) {
			return r.wrong(file, 0, len(buf))
		}
		r.done.Add(r.size)
		return err
	})
	if err != nil {
		return nil, err
	}
	return []Result{r.rate("small-write", FilesPerSecond, wrote), r.rate("small-read", FilesPerSecond, read)}, nil
}

func (r *run) stream(ctx context.Context) ([]Result, error) {
	wrote, err := r.writeAll(ctx, r.files)
	if err != nil {
		return nil, err
	}
	read, err := r.readAll(ctx, r.files, min(r.size, chunk), r.readWhole)
	if err != nil {
		return nil, err
	}
	return []Result{r.rate("stream-write", BytesPerSecond, wrote), r.rate("stream-read", BytesPerSecond, read)}, nil
}

func (r *run) readWhole(ctx context.Context, file int, buf []byte) error {
	return r.opened(ctx, file, func(f File) (err error) {
		for at := int64(0); at < r.size && err == nil; at += chunk {
			length := min(chunk, r.size-at)
			err = r.readRange(ctx, f, file, at, length, buf)
			r.done.Add(length)
		}
		return err
	})
}

// checkpoint times each checkpoint from a common start until its slowest rank is durable.
func (r *run) checkpoint(ctx context.Context) ([]Result, error) {
	defer r.stage("writing", r.total())()
	var stalled time.Duration
	for range r.opts.Checkpoints {
		took, err := r.writeFiles(ctx, r.opts.Ranks, r.opts.Ranks)
		if err != nil {
			return nil, err
		}
		stalled += took
	}
	return []Result{r.rate("checkpoint", BytesPerSecond, stalled)}, nil
}

// stdioBuffer is what fread and libjpeg ask for at a time.
const stdioBuffer = 4096

// jpegMarkers are the offsets of the segments of a plain colour JPEG: SOI, APP0, two DQT, SOF0, four DHT and SOS.
var jpegMarkers = []int64{0, 2, 20, 89, 158, 177, 210, 393, 426, 609}

func (r *run) images(ctx context.Context) ([]Result, error) {
	if _, err := r.writeAll(ctx, choreThreads); err != nil {
		return nil, err
	}
	took, err := r.readAll(ctx, r.opts.Threads, stdioBuffer, r.imread)
	if err != nil {
		return nil, err
	}
	return []Result{r.rate("images", FilesPerSecond, took)}, nil
}

// imread follows OpenCV. findDecoder opens the file for its signature, JpegDecoder opens it again and
// reads it through stdio, and ExifReader seeks from marker to marker.
func (r *run) imread(ctx context.Context, file int, buf []byte) error {
	defer r.done.Add(r.size)
	err := r.opened(ctx, file, func(f File) error { return r.readRange(ctx, f, file, 0, stdioBuffer, buf) })
	if err != nil {
		return err
	}
	return r.opened(ctx, file, func(f File) error {
		if err := r.readRange(ctx, f, file, 0, r.size, buf); err != nil {
			return err
		}
		for _, at := range jpegMarkers {
			if err := r.readRange(ctx, f, file, at, min(stdioBuffer, r.size-at), buf); err != nil {
				return err
			}
		}
		return nil
	})
}
