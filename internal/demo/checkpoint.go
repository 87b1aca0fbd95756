package demo

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/terracefs/terrace/client"
)

const (
	share     = "ai"
	run       = "run"
	marker    = ".metadata"
	shardSize = 8 << 20
)

// checkpoint is what a job remembers of one that it has written.
type checkpoint struct {
	name string
	sums [][]byte // SHA-256, by rank
}

// path is where admins find it.
func (c checkpoint) path() string { return path.Join("/", share, c.file("")) }

// file is where the job finds one of its files.
func (c checkpoint) file(name string) string { return path.Join(run, c.name, name) }

func shardName(rank int) string { return fmt.Sprintf("rank%d.pt", rank) }

// writeCheckpoint has each host write a shard, all at once, and then the first mark them complete.
func writeCheckpoint(hosts []*host, step int) (checkpoint, error) {
	c := checkpoint{fmt.Sprint("step-", step), make([][]byte, len(hosts))}
	first := hosts[0].files
	if err := first.MkdirAll(c.file(""), 0o755); err != nil {
		return c, err
	}
	var ranks errgroup.Group
	for rank, h := range hosts {
		ranks.Go(func() (err error) {
			c.sums[rank], err = writeShard(h.files, c.file(shardName(rank)))
			return err
		})
	}
	if err := ranks.Wait(); err != nil {
		return c, err
	}
	return c, first.WriteFile(c.file(marker), nil, 0o644)
}

func writeShard(files *client.Client, name string) (sum []byte, err error) {
	f, err := files.Create(name)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	_, err = io.CopyBuffer(io.MultiWriter(f, hash), io.LimitReader(rand.Reader, shardSize), make([]byte, 1<<20))
	return hash.Sum(nil), errors.Join(err, f.Close())
}

// verify reads a shard back, and returns its size if it is as it was written.
func (c checkpoint) verify(files *client.Client, rank int) (int64, error) {
	name := c.file(shardName(rank))
	data, err := files.ReadFile(name)
	if err != nil {
		return 0, err
	}
	if sum := sha256.Sum256(data); !bytes.Equal(sum[:], c.sums[rank]) {
		return 0, fmt.Errorf("%s came back with the SHA-256 %x, but was written with %x", name, sum, c.sums[rank])
	}
	return int64(len(data)), nil
}

func (c checkpoint) remove(files *client.Client) error {
	err := files.Remove(c.file(marker))
	for rank := range c.sums {
		err = errors.Join(err, files.Remove(c.file(shardName(rank))))
	}
	return errors.Join(err, files.Remove(c.file("")))
}
