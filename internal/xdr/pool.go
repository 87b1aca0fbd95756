package xdr

import "sync"

// Each size leaves room for headers around a usual amount of bulk data.
var bufferSizes = [...]int{1 << 10, 8 << 10, 36 << 10, 132 << 10, 1<<20 + 64<<10}

var bufferPools [len(bufferSizes)]sync.Pool

// GetBuffer returns n bytes with arbitrary contents. Their one owner passes them to PutBuffer.
func GetBuffer(n int) []byte {
	for class, size := range bufferSizes {
		if n > size {
			continue
		}
		if b, ok := bufferPools[class].Get().(*[]byte); ok {
			return (*b)[:n]
		}
		return make([]byte, n, size)
	}
	return make([]byte, n)
}

// PutBuffer recycles a buffer from GetBuffer.
func PutBuffer(b []byte) {
	for class, size := range bufferSizes {
		if cap(b) == size {
			kept := b
			bufferPools[class].Put(&kept)
		}
	}
}
