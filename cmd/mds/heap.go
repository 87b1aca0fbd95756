package main

import (
	"os"
	"runtime"
)

// heapFloor is how much garbage may gather between two collections, at the least. The mds keeps only
// a few MiB alive, and under load would otherwise collect a hundred times a second.
const heapFloor = 64 << 20

// raiseHeapFloor holds memory that is never touched, and so never resident, until release is called.
// It leaves the collector to an admin who has tuned it.
func raiseHeapFloor() (release func()) {
	var ballast []byte
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		ballast = make([]byte, heapFloor)
	}
	return func() { runtime.KeepAlive(ballast) }
}
