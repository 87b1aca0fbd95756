package shards

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"
	"syscall"
)

// chunk is the most that is read at once. Files up to this size are read ahead, and larger ones in their turn.
const chunk = 1 << 20

// pending is a file that is being read ahead.
type pending struct {
	done chan struct{}
	data bytes.Buffer
	err  error
}

// readAhead sends one pending for each small file, in order. It closes the channel when all reads have ended.
func (p *packer) readAhead(ctx context.Context, queue chan<- *pending) {
	var reads sync.WaitGroup
	defer close(queue)
	defer reads.Wait()
	for _, s := range p.samples {
		for i := range s {
			if s[i].size > chunk {
				continue
			}
			f, next := s[i], &pending{done: make(chan struct{})}
			select {
			case queue <- next:
			case <-ctx.Done():
				return
			}
			reads.Go(func() {
				defer close(next.done)
				next.err = p.copyFile(ctx, &next.data, f)
			})
		}
	}
}

// copyFile fails unless the file is, after the last read, as the listing saw it.
func (p *packer) copyFile(ctx context.Context, to io.Writer, f file) error {
	// Without O_NONBLOCK, a pipe that took the file's place would block for ever.
	from, err := os.OpenFile(path.Join(p.dir, f.name), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	changed := fmt.Errorf("%q changed while it was being packed", f.name)
	buf := make([]byte, min(f.size, chunk))
	for left := f.size; left > 0; left -= chunk {
		part := buf[:min(left, chunk)]
		if _, err := io.ReadFull(from, part); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return changed
		} else if err != nil {
			return err
		}
		if _, err := to.Write(part); err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	info, err := from.Stat()
	if err == nil && (info.Size() != f.size || info.ModTime().UnixNano() != f.mtime) {
		return changed
	}
	return err
}
