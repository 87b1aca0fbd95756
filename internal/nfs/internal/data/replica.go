package data

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/internal/nfs/internal/later"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	chunkSize      = 1 << 20
	parallelChunks = 8
	// syncEvery, in chunks, keeps each sync well within callTimeout.
	syncEvery = 256
)

var zeros [chunkSize]byte

// replica is a new object that is brought, pass by pass, to hold what a changing one does.
type replica struct {
	m        *Manager
	from, to liveCopy
	// progress is told of each chunk, and may end the work.
	progress func(n int64) error

	size int64 // after the last pass; beyond it there is only a hole

	mu       sync.Mutex
	verifier *tiers.Verifier // of the writes so far
}

// apply repeats changes on the replica, durably, and returns the state of the original.
func (r *replica) apply(c changes) (tiers.Info, error) {
	info, err := r.m.stat(r.from.volume, r.from.Copy)
	if err != nil {
		return info, err
	}
	if floor := min(c.floor, info.Size); floor < r.size {
		if err := r.resize(floor); err != nil {
			return info, err
		}
	}
	blank := r.size
	if info.Size > r.size {
		if err := r.resize(info.Size); err != nil {
			return info, err
		}
	}
	if err := r.copySpans(c.spans, blank); err != nil {
		return info, err
	}
	return info, r.sync()
}

// copySpans copies ranges as far as they lie within the replica, which is a hole from blank on.
func (r *replica) copySpans(spans []span, blank int64) error {
	group, ctx := errgroup.WithContext(r.m.ctx)
	group.SetLimit(parallelChunks)
	chunks := 0
	for _, s := range spans {
		for at, end := s.from, min(s.to, r.size); at < end && ctx.Err() == nil; at += chunkSize {
			group.Go(func() error { return r.copyChunk(at, min(end-at, chunkSize), at >= blank) })
			if chunks++; chunks%syncEvery == 0 {
				group.Go(r.sync)
			}
		}
	}
	return cmp.Or(group.Wait(), r.m.ctx.Err())
}

func (r *replica) sync() error {
	_, verifier, err := r.m.sync(r.to.volume, r.to.Copy)
	if err != nil {
		return err
	}
	return r.checkVerifier(verifier)
}

func (r *replica) resize(size int64) error {
	r.size = size
	return r.m.call(r.to.volume, func(ctx context.Context) error { return r.to.volume.writable.Truncate(ctx, object(r.to.Copy), size) })
}

// copyChunk copies a range. Where the replica is blank, zeros stay a hole.
func (r *replica) copyChunk(offset, length int64, blank bool) error {
	buf := xdr.GetBuffer(int(length))
	defer xdr.PutBuffer(buf)
	n, err := r.m.readAt(r.from, buf[:length], offset, 0)
	if err != nil {
		return err
	}
	clear(buf[n:length]) // it has just been truncated
	if !blank || !bytes.Equal(buf[:length], zeros[:length]) {
		if err := r.write(buf[:length], offset); err != nil {
			return err
		}
	}
	return r.progress(length)
}

// write also reads back, since no checksum can be kept of a file that is changing.
func (r *replica) write(p []byte, offset int64) error {
	var verifier tiers.Verifier
	err := r.m.call(r.to.volume, func(ctx context.Context) (err error) {
		verifier, err = r.to.volume.writable.WriteAt(ctx, object(r.to.Copy), p, offset, false)
		return err
	})
	if err == nil {
		err = r.checkVerifier(verifier)
	}
	if err != nil {
		return err
	}
	buf := xdr.GetBuffer(len(p))
	defer xdr.PutBuffer(buf)
	n, err := r.m.readAt(r.to, buf[:len(p)], offset, 0)
	if err == nil && !bytes.Equal(buf[:n], p) {
		return fmt.Errorf("volume %s: %w: it does not hold what was just written", r.to.volume.Spec.Name, tiers.ErrCorrupt)
	}
	return err
}

func (r *replica) checkVerifier(v tiers.Verifier) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.verifier == nil {
		r.verifier = &v
	}
	if *r.verifier != v {
		return &later.Error{Why: "volume " + r.to.volume.Spec.Name + " has restarted, and may have lost part of a copy"}
	}
	return nil
}
