package client

import (
	"errors"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/terracefs/terrace/internal/nfs4client"
)

// batchesAhead is how many batches ReadFiles has under way.
const batchesAhead = 16

// ReadFile returns a file's bytes. Up to 128 KiB take one round trip, open and close included.
func (c *Client) ReadFile(name string) (data []byte, err error) {
	err = c.at("read", name, follow, func(name string) error {
		if name == "" {
			return syscall.EISDIR
		}
		var got [1]nfs4client.Small
		c.mount.ReadSmall(c.ctx, []string{name}, got[:])
		if data, err = got[0].Bytes, got[0].Err; errors.Is(err, nfs4client.ErrNotSmall) {
			data, err = c.mount.ReadFile(c.ctx, name)
		}
		return err
	})
	return data, err
}

// WriteFile makes a file with the given permissions, less the umask, or overwrites one. The bytes
// are durable when it returns. Up to 128 KiB take one round trip, open and close included.
func (c *Client) WriteFile(name string, data []byte, perm fs.FileMode) error {
	if len(data) <= nfs4client.SmallFile && name != "." {
		small := true
		err := c.at("write", name, follow, func(name string) error {
			err := c.mount.WriteSmall(c.ctx, name, data, unixMode(perm&^c.umask))
			small = !errors.Is(err, nfs4client.ErrNotSmall)
			return err
		})
		if small {
			return err
		}
	}
	f, err := c.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if closed := f.Close(); err == nil {
		err = closed
	}
	return err
}

// Contents are the bytes of one file of a batch.
type Contents struct {
	Name string
	Data []byte
}

type batch struct {
	names []string
	read  []nfs4client.Small
	done  chan struct{}
}

// ReadFiles reads many small files, about a dozen in each round trip and some two hundred ahead of
// the loop. It yields each in the order given, with its own error; one failure does not end the rest.
func (c *Client) ReadFiles(names []string) iter.Seq2[Contents, error] {
	return func(yield func(Contents, error) bool) {
		var reading sync.WaitGroup
		defer reading.Wait()
		var queue []*batch
		for rest := names; len(rest) > 0 || len(queue) > 0; queue = queue[1:] {
			for len(rest) > 0 && len(queue) < batchesAhead {
				n := min(len(rest), c.mount.BatchSize())
				b := &batch{rest[:n], make([]nfs4client.Small, n), make(chan struct{})}
				rest, queue = rest[n:], append(queue, b)
				reading.Go(func() { c.readBatch(b) })
			}
			<-queue[0].done
			for i, got := range queue[0].read {
				if !yield(Contents{queue[0].names[i], got.Bytes}, got.Err) {
					return
				}
			}
		}
	}
}

func (c *Client) readBatch(b *batch) {
	defer close(b.done)
	plain := !slices.ContainsFunc(b.names, func(name string) bool { return name == "." || checkName(name) != nil })
	if plain {
		c.mount.ReadSmall(c.ctx, b.names, b.read)
	}
	for i, name := range b.names {
		got := &b.read[i]
		if errors.Is(got.Err, nfs4client.ErrNotSmall) {
			got.Bytes, got.Err = c.mount.ReadFile(c.ctx, name)
		}
		if !plain || metSymlink(got.Err) {
			got.Bytes, got.Err = c.ReadFile(name)
		} else {
			got.Err = pathError("read", name, got.Err)
		}
	}
}

// ReadDir lists a folder, sorted by name. The entries' Info comes with the listing.
func (c *Client) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := c.openDir(name)
	if err != nil {
		return nil, err
	}
	entries, err := dir.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, err
}
