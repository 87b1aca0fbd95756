package memvol

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/tiers"
)

var sentinel = time.Unix(tiers.Sentinel, 0)

// Claim implements tiers.Volume.
func (v *Volume) Claim(ctx context.Context) (tiers.Space, error) {
	err := v.step("claim", 0, func() error {
		return v.reach(ctx, func() error {
			v.marked = true
			return nil
		})
	})
	if err != nil {
		return tiers.Space{}, err
	}
	return v.Probe(ctx)
}

// Probe implements tiers.Volume.
func (v *Volume) Probe(ctx context.Context) (space tiers.Space, err error) {
	err = v.enter(ctx, func() error {
		space = tiers.Space{Total: max(v.capacity, 1), Free: v.free()} // a Total of zero means no limit
		return nil
	})
	return space, err
}

// add makes a durable object. Its handle is its id and a random generation, so that it is
// worthless on another volume.
func (v *Volume) add(id uint64, owner uint32, c contents) (*object, error) {
	if v.objects[id] != nil {
		return nil, fmt.Errorf("memvol: %016x: %w", id, fs.ErrExist)
	}
	if err := v.checkRoom(0, max(int64(len(c.data)), 1)); err != nil {
		return nil, err
	}
	handle := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, id), rand.Uint64())
	v.objects[id] = &object{handle: string(handle), owner: owner, contents: c, synced: c.clone()}
	return v.objects[id], nil
}

// Put implements tiers.Volume.
func (v *Volume) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	return v.step("put", id, func() error {
		if err := v.enter(ctx, func() error { return v.checkRoom(0, size) }); err != nil {
			return err
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(src, data); err != nil {
			return fmt.Errorf("memvol: reading what to store: %w", err)
		}
		return v.enter(ctx, func() error {
			_, err := v.add(id, 0, contents{data, v.tick()})
			return err
		})
	})
}

// Get implements tiers.Volume.
func (v *Volume) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	v.reads.Add(1)
	var body io.ReadCloser
	err := v.with(ctx, obj.ID, func(o *object) error {
		data, err := o.slice(offset, length)
		if err == nil {
			body = io.NopCloser(bytes.NewReader(slices.Clone(data)))
		}
		return err
	})
	return body, err
}

// ReadAt implements tiers.Volume.
func (v *Volume) ReadAt(ctx context.Context, obj tiers.Object, p []byte, offset int64) (n int, err error) {
	v.reads.Add(1)
	err = v.with(ctx, obj.ID, func(o *object) error {
		data, err := o.slice(offset, int64(len(p)))
		n = copy(p, data)
		return err
	})
	return n, err
}

// Reads counts the calls of Get and ReadAt.
func (v *Volume) Reads() int64 { return v.reads.Load() }

// Stat implements tiers.Volume.
func (v *Volume) Stat(ctx context.Context, obj tiers.Object) (info tiers.Info, err error) {
	err = v.with(ctx, obj.ID, func(o *object) error {
		info = o.info(obj.ID)
		return nil
	})
	return info, err
}

// Remove implements tiers.Volume.
func (v *Volume) Remove(ctx context.Context, id uint64) error {
	return v.step("remove", id, func() error {
		return v.enter(ctx, func() error {
			delete(v.objects, id)
			return nil
		})
	})
}

// List implements tiers.Volume.
func (v *Volume) List(ctx context.Context) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) {
		if _, err := v.Probe(ctx); err != nil {
			yield(0, err)
			return
		}
		for _, id := range v.IDs() {
			if !yield(id, nil) {
				return
			}
		}
	}
}

// Close implements tiers.Volume, and does nothing.
func (v *Volume) Close() error { return nil }

// Create implements tiers.Writable.
func (v *Volume) Create(ctx context.Context, id uint64, owner uint32) (obj tiers.Object, err error) {
	err = v.step("create", id, func() error {
		return v.enter(ctx, func() error {
			o, err := v.add(id, owner, contents{mtime: sentinel})
			if err == nil {
				obj = o.info(id).Object
			}
			return err
		})
	})
	return obj, err
}

func (v *Volume) change(ctx context.Context, op string, obj tiers.Object, fn func(*object) error) error {
	return v.step(op, obj.ID, func() error { return v.with(ctx, obj.ID, fn) })
}

// WriteAt implements tiers.Writable.
func (v *Volume) WriteAt(ctx context.Context, obj tiers.Object, p []byte, offset int64, sync bool) (verifier tiers.Verifier, err error) {
	err = v.change(ctx, "write", obj, func(o *object) error {
		verifier = v.verifier
		return v.write(o, p, offset, sync)
	})
	return verifier, err
}

// Sync implements tiers.Writable.
func (v *Volume) Sync(ctx context.Context, obj tiers.Object) (info tiers.Info, verifier tiers.Verifier, err error) {
	err = v.change(ctx, "sync", obj, func(o *object) error {
		o.sync()
		info, verifier = o.info(obj.ID), v.verifier
		return nil
	})
	return info, verifier, err
}

// Truncate implements tiers.Writable. It syncs the size, but no writes.
func (v *Volume) Truncate(ctx context.Context, obj tiers.Object, size int64) error {
	return v.change(ctx, "truncate", obj, func(o *object) error {
		if err := v.resize(o, size); err != nil {
			return err
		}
		kept := make([]byte, size)
		copy(kept, o.synced.data)
		o.synced = contents{kept, o.mtime}
		return nil
	})
}

// Stamp implements tiers.Writable. It syncs the mtime, but no writes.
func (v *Volume) Stamp(ctx context.Context, obj tiers.Object) error {
	return v.change(ctx, "stamp", obj, func(o *object) error {
		o.mtime, o.synced.mtime = sentinel, sentinel
		return nil
	})
}

// SetOwner implements tiers.Writable.
func (v *Volume) SetOwner(ctx context.Context, obj tiers.Object, owner uint32) (info tiers.Info, err error) {
	err = v.change(ctx, "setowner", obj, func(o *object) error {
		o.owner, info = owner, o.info(obj.ID)
		return nil
	})
	return info, err
}

// Endpoint implements tiers.Direct.
func (v *Volume) Endpoint() (e tiers.Endpoint) {
	v.locked(func() { e = v.endpoint })
	return e
}
