// Package stack saves short-lived goroutines the cost of growing their stacks.
package stack

// Grow gives the calling goroutine a stack of 16 KiB in one step. Called first, it has few frames to
// move. Left to itself, the stack would be moved two or three times, each when it is full.
//
//go:noinline
func Grow() {
	var frame [10 << 10]byte
	keep(frame[:])
}

//go:noinline
func keep([]byte) {}
