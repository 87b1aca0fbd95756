package load

import (
	"context"
	"io"
)

// FS is one client of the storage under test. Names are relative, with slashes. Many threads call it at once.
type FS interface {
	// Mkdir fails if the name exists.
	Mkdir(ctx context.Context, name string) error
	// Remove removes a file or an empty folder. A missing one is fs.ErrNotExist.
	Remove(ctx context.Context, name string) error
	// WriteFile makes a new file, and returns when it is durable.
	WriteFile(ctx context.Context, name string, data []byte) error
	// ReadFile reads a whole file of the given size, into buf if it can.
	ReadFile(ctx context.Context, name string, buf []byte) ([]byte, error)
	// Create makes a new file, which is durable when Close returns.
	Create(ctx context.Context, name string) (io.WriteCloser, error)
	Open(ctx context.Context, name string) (File, error)
	// Evict drops a range of a file from the client's cache, if it has one. A length of 0 reaches the end.
	Evict(name string, offset, length int64) error
}

// File is open for reading, by one thread.
type File interface {
	io.ReaderAt
	io.Closer
}

// Target is the storage under test.
type Target struct {
	// Clients all see the same folder. A file is written by one and read by the next.
	Clients []FS
	// Free is the room there is, in bytes, or negative if that is unknown.
	Free int64
	// Cache says which memory may still serve reads after Evict. It is empty if none is known.
	Cache string
}

func (t Target) client(n int) FS { return t.Clients[n%len(t.Clients)] }
