package tiers_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/tiers"
)

const copySize = 100_000

func newTransfer(t *testing.T) (_ tiers.Transfer, from, to *memvol.Volume) {
	from, to = claim(t, memvol.New()), claim(t, memvol.New())
	must(t, from.Put(t.Context(), 1, bytes.NewReader(someBytes(copySize)), copySize))
	want := tiers.Checksum(xxh3.Hash(someBytes(copySize)))
	return tiers.Transfer{From: from, Source: tiers.Object{ID: 1}, To: to, Target: 2, Size: copySize, Want: want}, from, to
}

func TestCopy(t *testing.T) {
	transfer, _, to := newTransfer(t)
	var done int64
	want := transfer.Want
	transfer.Want, transfer.Progress = 0, func(n int64) { done = n }
	if sum, err := tiers.Copy(t.Context(), transfer); err != nil || sum != want || done != copySize {
		t.Fatalf("got checksum %x and %v after %d bytes, want %x", sum, err, done, want)
	}
	wantContents(t, to, tiers.Object{ID: 2}, someBytes(copySize))
}

func TestCopyBlamesTheSource(t *testing.T) {
	obj := tiers.Object{ID: 1}
	for name, c := range map[string]struct {
		harm func(*memvol.Volume)
		want error
	}{
		"damaged": {func(v *memvol.Volume) { v.Corrupt(1) }, tiers.ErrCorrupt},
		"short":   {func(v *memvol.Volume) { must(t, v.Truncate(t.Context(), obj, copySize-1)) }, tiers.ErrCorrupt},
		"long":    {func(v *memvol.Volume) { must(t, v.Truncate(t.Context(), obj, copySize+1)) }, tiers.ErrCorrupt},
		"missing": {func(v *memvol.Volume) { must(t, v.Remove(t.Context(), 1)) }, tiers.ErrNotFound},
		"down":    {func(v *memvol.Volume) { v.SetDown(true) }, tiers.ErrUnreachable},
	} {
		transfer, from, to := newTransfer(t)
		other := from.Clone()
		c.harm(from)
		_, err := tiers.Copy(t.Context(), transfer)
		if !errors.Is(err, tiers.ErrSource) || !errors.Is(err, c.want) || len(to.IDs()) > 0 {
			t.Errorf("%s source: got %v, and the target holds %v", name, err, to.IDs())
		}
		transfer.From = other
		_, err = tiers.Copy(t.Context(), transfer)
		must(t, err)
	}
}

func TestCopyBlamesTheTarget(t *testing.T) {
	for want, harm := range map[error]func(*memvol.Volume){
		tiers.ErrFull:        func(v *memvol.Volume) { v.SetCapacity(copySize - 1) },
		tiers.ErrUnreachable: func(v *memvol.Volume) { v.SetDown(true) },
		tiers.ErrCorrupt: func(v *memvol.Volume) {
			v.SetHook(func(_ string, id uint64) error {
				v.Corrupt(id)
				return nil
			})
		},
	} {
		transfer, _, to := newTransfer(t)
		harm(to)
		if _, err := tiers.Copy(t.Context(), transfer); !errors.Is(err, want) || errors.Is(err, tiers.ErrSource) {
			t.Errorf("got %v, want %v from the target", err, want)
		}
	}
}

// slowVolume waits before each tenth of a Get, and before a Put.
type slowVolume struct {
	tiers.Volume
	delay time.Duration
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

func (v slowVolume) wait(ctx context.Context) error {
	select {
	case <-time.After(v.delay):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (v slowVolume) Get(ctx context.Context, obj tiers.Object, offset, length int64) (io.ReadCloser, error) {
	body, err := v.Volume.Get(ctx, obj, offset, length)
	return io.NopCloser(readFunc(func(p []byte) (int, error) {
		if err := v.wait(ctx); err != nil {
			return 0, err
		}
		return body.Read(p[:min(len(p), copySize/10)])
	})), err
}

func (v slowVolume) Put(ctx context.Context, id uint64, src io.Reader, size int64) error {
	if err := v.wait(ctx); err != nil {
		return err
	}
	return v.Volume.Put(ctx, id, src, size)
}

func TestCopyEndsOnAStallButNotForBeingSlow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		transfer, from, to := newTransfer(t)
		transfer.From = slowVolume{from, time.Hour}
		_, err := tiers.Copy(t.Context(), transfer)
		wantError(t, err, tiers.ErrSource, tiers.ErrUnreachable)

		transfer.From, transfer.To = from, slowVolume{to, time.Hour}
		if _, err = tiers.Copy(t.Context(), transfer); !errors.Is(err, tiers.ErrUnreachable) || errors.Is(err, tiers.ErrSource) {
			t.Fatalf("with a silent target: %v", err)
		}

		transfer.From, transfer.To = slowVolume{from, 25 * time.Second}, to
		_, err = tiers.Copy(t.Context(), transfer)
		must(t, err)
	})
}
