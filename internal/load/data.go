package load

import (
	"encoding/binary"
	"math/bits"
)

// checkEvery is a disk's sector, the least that storage misplaces.
const checkEvery = 512

// content is a file's bytes. Each word is a hash of its position, so nothing compresses or
// deduplicates, and any part can be checked without the rest.
type content uint64

func (c content) word(n int64) uint64 {
	x := uint64(c) + uint64(n)*0x9e3779b97f4a7c15
	hi, lo := bits.Mul64(x, x^0xe7037ed1a0b428db)
	return hi ^ lo
}

func (c content) at(offset int64) byte { return byte(c.word(offset/8) >> (offset % 8 * 8)) }

// fill needs an offset that is a multiple of 8.
func (c content) fill(buf []byte, offset int64) {
	n := offset / 8
	for ; len(buf) >= 8; buf, n = buf[8:], n+1 {
		binary.LittleEndian.PutUint64(buf, c.word(n))
	}
	for i := range buf {
		buf[i] = c.at(8*n + int64(i))
	}
}

// matches looks at both ends of buf, and at the first word of each sector.
func (c content) matches(buf []byte, offset int64) bool {
	last := int64(len(buf)) - 1
	for i := -offset & (checkEvery - 1); i+7 <= last; i += checkEvery {
		if binary.LittleEndian.Uint64(buf[i:]) != c.word((offset+i)/8) {
			return false
		}
	}
	return buf[0] == c.at(offset) && buf[last] == c.at(offset+last)
}
