package main

import (
	"encoding/binary"
	"fmt"
	"io"
)

// extent is a stretch of bytes that come from one seed.
type extent struct {
	seed   uint64
	length int64
}

type contents []extent

func parseContents(args []string) (contents, error) {
	c := make(contents, len(args))
	for i, arg := range args {
		if _, err := fmt.Sscanf(arg, "%d:%d", &c[i].seed, &c[i].length); err != nil || c[i].length < 0 {
			return nil, fmt.Errorf("%q is not SEED:LENGTH", arg)
		}
	}
	return c, nil
}

// readerAt returns the bytes that c has when it is placed at offset.
func (c contents) readerAt(offset int64) io.Reader {
	readers := make([]io.Reader, len(c))
	for i, e := range c {
		readers[i] = io.NewSectionReader(stream(e.seed), offset, e.length)
		offset += e.length
	}
	// The wrapper hides WriteTo, which would ignore the caller's buffer for a small one.
	return struct{ io.Reader }{io.MultiReader(readers...)}
}

// stream is the endless file of one seed.
type stream uint64

func (s stream) ReadAt(p []byte, offset int64) (int, error) {
	index := uint64(offset / 8)
	var edge [8]byte
	binary.LittleEndian.PutUint64(edge[:], s.word(index))
	rest := p[copy(p, edge[offset%8:]):]
	for index++; len(rest) >= 8; index++ {
		binary.LittleEndian.PutUint64(rest, s.word(index))
		rest = rest[8:]
	}
	binary.LittleEndian.PutUint64(edge[:], s.word(index))
	copy(rest, edge[:])
	return len(p), nil
}

// word is one-to-one for seeds below 2^24 and indexes below 2^40.
func (s stream) word(index uint64) uint64 {
	x := (uint64(s)<<40 + index + 1) * 0x9e3779b97f4a7c15
	return x ^ x>>32
}
