package client

import (
	"errors"
	"iter"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/nfs4client"
)

const (
	// So many batches are being read, and so many stretches of names located, ahead of the loop.
	batchesAhead, stretchesAhead = 16, 4
	// So many packed files make a batch, or so many of their bytes.
	batchMembers, batchBytes = 128, 1 << 20
)

// Contents is one file that [Client.ReadFiles] has read.
type Contents struct {
	Name string // as it was given
	Data []byte // the caller's to keep
}

// batch is what one goroutine reads: about one round trip's files, and the packed ones among them.
type batch struct {
	names   []string
	members []member
	read    []nfs4client.Small
	done    chan struct{}
}

// ReadFiles reads many small files ahead of the loop: about a dozen in each round trip, and those in
// packs on this host straight from the disk. It yields each in the order given, with its own error;
// one failure does not end the rest. A file has every change that was acknowledged before the loop began.
//
// Pass a whole epoch's names in one call, so that a pack of which much is wanted is read in one go.
// A Client that dialled "/", and not a share, reads packed files through the server.
//
// Do not change names during the loop. Some 200 files are held in memory whatever their size, and
// more if they are packed: use [Client.Open] for large ones.
func (c *Client) ReadFiles(names []string) iter.Seq2[Contents, error] {
	return func(yield func(Contents, error) bool) {
		r := &batchReader{client: c, rest: names, plan: newPreloads(len(names))}
		defer r.working.Wait()
		for r.fill(); len(r.batches) > 0; r.fill() {
			b := r.batches[0]
			r.batches = r.batches[1:]
			<-b.done
			for i, got := range b.read {
				if !yield(Contents{b.names[i], got.Bytes}, got.Err) {
					return
				}
			}
		}
	}
}

// batchReader is one loop over ReadFiles. Names pass from rest to stretches, and on to batches.
type batchReader struct {
	client    *Client
	plan      *preloads
	rest      []string
	stretches []*stretch
	batches   []*batch
	working   sync.WaitGroup
}

func (r *batchReader) fill() {
	for len(r.batches) < batchesAhead {
		for len(r.rest) > 0 && len(r.stretches) < stretchesAhead {
			s := newStretch(r.rest)
			r.rest, r.stretches = r.rest[len(s.names):], append(r.stretches, s)
			r.working.Go(func() { r.client.locate(s, r.plan) })
		}
		if len(r.stretches) == 0 {
			return
		}
		s := r.stretches[0]
		<-s.done
		b := s.cut(r.client.mounts.first.BatchSize())
		if r.batches = append(r.batches, b); len(s.names) == 0 {
			r.stretches = r.stretches[1:]
		}
		r.working.Go(func() { r.client.readBatch(b) })
	}
}

// cut takes a batch off the front, with at most loose files that are not members.
func (s *stretch) cut(loose int) *batch {
	n := 0
	for size := int64(0); n < min(len(s.names), batchMembers) && loose > 0 && size < batchBytes; n++ {
		if size += s.members[n].length; s.members[n].pack == nil {
			loose--
		}
	}
	b := &batch{s.names[:n], s.members[:n], make([]nfs4client.Small, n), make(chan struct{})}
	s.names, s.members = s.names[n:], s.members[n:]
	return b
}

func (c *Client) readBatch(b *batch) {
	defer close(b.done)
	askDisk(b.members)
	var left []int
	var names []string
	for i, m := range b.members {
		var ok bool
		if b.read[i].Bytes, ok = m.read(); !ok {
			left, names = append(left, i), append(names, b.names[i])
		}
	}
	for i, got := range c.readThroughServer(names) {
		b.read[left[i]] = got
	}
}

func (c *Client) readThroughServer(names []string) []nfs4client.Small {
	if len(names) == 0 {
		return nil
	}
	read, mount := make([]nfs4client.Small, len(names)), c.mounts.of(names[0])
	plain := !slices.ContainsFunc(names, func(name string) bool { return name == "." || checkName(name) != nil })
	if plain {
		mount.ReadSmall(c.ctx, names, read)
	}
	for i, name := range names {
		got := &read[i]
		if errors.Is(got.Err, nfs4client.ErrNotSmall) {
			got.Bytes, got.Err = mount.ReadFile(c.ctx, name)
		}
		if !plain || metSymlink(got.Err) || errors.Is(got.Err, nfs4.ErrMoved) {
			got.Bytes, got.Err = c.ReadFile(name)
		} else {
			got.Err = pathError("read", name, got.Err)
		}
	}
	return read
}
