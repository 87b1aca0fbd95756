package shards

import (
	"archive/tar"
	"bufio"
	"context"
	"io"
	"os"
	"time"
)

const (
	block     = 512
	trailer   = 2 * block
	shortName = 100 // the longest that fits in a tar header
)

// stamp is every member's time, so that equal files give equal shards. GNU tar warns of 1970.
var stamp = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func padded(n int64) int64 { return (n + block - 1) / block * block }

// headerSize counts the extra member in which GNU's format keeps a long name.
func (f file) headerSize() int64 {
	if len(f.name) > shortName {
		return 2*block + padded(int64(len(f.name))+1)
	}
	return block
}

// packer writes the samples out in order.
type packer struct {
	dir                 string
	opts                Options
	samples             []sample
	out                 output
	done, total, shards int
}

// split divides the samples among shards, and says how many bytes those and the index will take.
func (p *packer) split() (shards [][]sample, need int64) {
	first, used := 0, int64(trailer)
	for i, s := range p.samples {
		var size int64
		for _, f := range s {
			size += f.headerSize() + padded(f.size)
			need += recordSize + int64(len(f.name))
		}
		if i > first && used+size > p.opts.ShardSize {
			shards, first, used = append(shards, p.samples[first:i]), i, trailer
		}
		used += size
		need += size + 8
	}
	shards = append(shards, p.samples[first:])
	return shards, need + int64(len(shards))*trailer
}

func (p *packer) run(ctx context.Context) (err error) {
	defer func() { err = quoted(err) }()
	shards, need := p.split()
	if err := p.out.prepare(need); err != nil {
		return err
	}
	// Made first, it keeps a second run out of the folder.
	index, err := p.out.create(IndexName)
	if err != nil {
		return err
	}
	defer index.Close()
	if err := p.writeShards(ctx, shards); err != nil {
		return err
	}
	if err := fill(index, func(w io.Writer) error { return writeIndex(w, p.shards, p.samples) }); err != nil {
		return err
	}
	return p.out.publish()
}

func (p *packer) writeShards(ctx context.Context, shards [][]sample) error {
	ctx, cancel := context.WithCancel(ctx)
	queue := make(chan *pending, p.opts.Parallel-1)
	go p.readAhead(ctx, queue)
	defer func() {
		cancel()
		for read := range queue {
			<-read.done
		}
	}()
	for _, samples := range shards {
		f, err := p.out.create(ShardName(p.shards))
		if err != nil {
			return err
		}
		if err := fill(f, func(w io.Writer) error { return p.writeShard(ctx, w, samples, queue) }); err != nil {
			return err
		}
		p.shards++
	}
	return nil
}

func (p *packer) writeShard(ctx context.Context, w io.Writer, samples []sample, queue <-chan *pending) error {
	archive := tar.NewWriter(w)
	var at int64
	for _, s := range samples {
		for i, f := range s {
			if err := p.writeMember(ctx, archive, f, queue); err != nil {
				return err
			}
			s[i].shard, s[i].offset = p.shards, at+f.headerSize()
			at = s[i].offset + padded(f.size)
			if p.done++; p.opts.Progress != nil {
				p.opts.Progress(int64(p.done), int64(p.total))
			}
		}
	}
	return archive.Close()
}

func (p *packer) writeMember(ctx context.Context, archive *tar.Writer, f file, queue <-chan *pending) error {
	// Of the formats, only GNU's takes any bytes as a name without calling them UTF-8.
	err := archive.WriteHeader(&tar.Header{Format: tar.FormatGNU, Typeflag: tar.TypeReg, Name: f.name, Size: f.size, Mode: 0o644, ModTime: stamp})
	if err != nil {
		return err
	}
	if f.size > chunk {
		return p.copyFile(ctx, archive, f)
	}
	read, ok := <-queue
	if !ok {
		return ctx.Err()
	}
	if <-read.done; read.err != nil {
		return read.err
	}
	if _, err := archive.Write(read.data.Bytes()); err != nil {
		return err
	}
	return ctx.Err()
}

// fill writes a file, syncs it and closes it.
func fill(f *os.File, write func(io.Writer) error) error {
	defer f.Close()
	w := bufio.NewWriterSize(f, chunk)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return f.Close()
}
