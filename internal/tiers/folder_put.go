package tiers

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/xdr"
)

// behindStep is how much a Put writes before it sends that on to the disk.
const behindStep = 8 << 20

func (f *folder) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	if err := checkRange(0, size); err != nil {
		return f.wrap(err)
	}
	return f.create(ctx, id, privateMode, func(file *os.File) error {
		w := folderPut{folder: f, file: file}
		w.syncs.SetLimit(1)
		return errors.Join(w.store(ctx, src, size), w.syncs.Wait())
	})
}

// folderPut fills a new object.
type folderPut struct {
	folder *folder
	file   *os.File
	// syncs keeps the error of a sync in the background, which the last sync would no longer see.
	syncs errgroup.Group
}

func (w *folderPut) store(ctx context.Context, src io.Reader, size int64) error {
	buf := xdr.GetBuffer(int(min(size, cachedChunk)))
	defer xdr.PutBuffer(buf)
	for offset := int64(0); offset < size; offset += cachedChunk {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		chunk := buf[:min(size-offset, cachedChunk)]
		if err := fill(src, chunk); err != nil {
			return err
		}
		for at, data := range dataRuns(chunk) {
			if _, err := w.file.WriteAt(data, offset+int64(at)); err != nil {
				return err
			}
		}
		if end := offset + cachedChunk; end < size && end%behindStep == 0 {
			w.writeBehind(end)
		}
	}
	return w.file.Truncate(size)
}

// writeBehind keeps the disk busy, and its own cache draining, so that the last sync is short.
func (w *folderPut) writeBehind(end int64) {
	_ = unix.SyncFileRange(int(w.file.Fd()), end-behindStep, behindStep, unix.SYNC_FILE_RANGE_WRITE)
	w.syncs.TryGo(func() error { return w.folder.sync(w.file) })
}
