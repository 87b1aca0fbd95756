package tiers

import (
	"context"
	"io"
	"iter"
)

// noVolume stands in for a volume that was removed before this run.
type noVolume struct{}

func (noVolume) Claim(context.Context) (Space, error)                { return Space{}, errClosed }
func (noVolume) Probe(context.Context) (Space, error)                { return Space{}, errClosed }
func (noVolume) Put(context.Context, uint64, io.Reader, int64) error { return errClosed }
func (noVolume) Stat(context.Context, Object) (Info, error)          { return Info{}, errClosed }
func (noVolume) Remove(context.Context, uint64) error                { return errClosed }
func (noVolume) Close() error                                        { return nil }

func (noVolume) Get(context.Context, Object, int64, int64) (io.ReadCloser, error) {
	return nil, errClosed
}

func (noVolume) ReadAt(context.Context, Object, []byte, int64) (int, error) { return 0, errClosed }

func (noVolume) List(context.Context) iter.Seq2[uint64, error] {
	return func(yield func(uint64, error) bool) { yield(0, errClosed) }
}
