package shards

import (
	"bufio"
	"encoding/binary"
	"io"
)

// IndexName is the name of the index. A folder that has it is whole.
const IndexName = "index.bin"

const (
	magic      = "TRSHARDS"
	version    = 1
	recordSize = 40
)

type indexHeader struct {
	Magic                     [8]byte
	Version, Shards           uint32
	Samples, Files, NameBytes uint64
}

type indexRecord struct {
	Offset, Length, Sample, NameAt uint64
	Shard                          uint32
	NameLen, KeyLen                uint16 // Linux opens no path over 4,095 bytes
}

// writeIndex writes tables of fixed-size rows, so that a reader can map the file and parse nothing.
func writeIndex(to io.Writer, shards int, samples []sample) error {
	// A bufio.Writer keeps its first error for Flush.
	w, order := bufio.NewWriter(to), binary.LittleEndian
	header := indexHeader{Magic: [8]byte([]byte(magic)), Version: version, Shards: uint32(shards), Samples: uint64(len(samples))}
	starts := make([]uint64, 1, len(samples)+1)
	for _, s := range samples {
		header.Files += uint64(len(s))
		starts = append(starts, header.Files)
		for _, f := range s {
			header.NameBytes += uint64(len(f.name))
		}
	}
	_ = binary.Write(w, order, header)
	_ = binary.Write(w, order, starts)
	var nameAt uint64
	for n, s := range samples {
		for _, f := range s {
			_ = binary.Write(w, order, indexRecord{
				Offset: uint64(f.offset), Length: uint64(f.size), Sample: uint64(n), NameAt: nameAt,
				Shard: uint32(f.shard), NameLen: uint16(len(f.name)), KeyLen: uint16(f.keyLen),
			})
			nameAt += uint64(len(f.name))
		}
	}
	for _, s := range samples {
		for _, f := range s {
			_, _ = w.WriteString(f.name)
		}
	}
	return w.Flush()
}
