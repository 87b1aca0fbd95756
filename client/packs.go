package client

import (
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4client"
)

// packLife is how long an unused descriptor keeps a deleted pack's room, and how long a refusal is remembered.
const packLife = 30 * time.Second

// borrowedPacks are the descriptors of packs on this host. A pack never changes and its id is never
// reused, so they cannot go stale: only the server says which bytes a name has now.
type borrowedPacks struct {
	// unknown is set once the server has proved not to know of packs.
	unknown atomic.Bool

	mu   sync.Mutex
	all  map[uint64]*pack
	most int // that all may hold
}

// pack is one descriptor. Closing it under a reader is safe, and sends that file through the server.
type pack struct {
	open   func() *os.File // nil if it was refused
	expiry *time.Timer
}

// allow leaves three quarters of the process's descriptors to the program.
func (b *borrowedPacks) allow() {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // its arguments are valid
	b.all, b.most = make(map[uint64]*pack), int(min(limit.Cur/4, 1<<16))
}

func (b *borrowedPacks) inUse() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.all) > 0
}

// borrow returns a pack's descriptor, or nil if that is not to be had.
func (c *Client) borrow(mount *nfs4client.Client, p bypass.Pack) *os.File {
	held := c.packs.hold(p.ID, func() *os.File {
		file, err := mount.BorrowPack(c.ctx, p)
		if err != nil {
			return nil
		}
		advise(file, 0, 0, unix.FADV_RANDOM) // this package knows better what will be read
		return file
	})
	if held == nil {
		return nil
	}
	file := held.open()
	if file != nil {
		held.expiry.Reset(packLife)
	}
	return file
}

func (b *borrowedPacks) hold(id uint64, open func() *os.File) *pack {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.all[id] == nil && len(b.all) < b.most {
		p := &pack{open: sync.OnceValue(open)}
		p.expiry = time.AfterFunc(packLife, func() { b.release(id, p) })
		b.all[id] = p
	}
	return b.all[id]
}

func (b *borrowedPacks) release(id uint64, p *pack) {
	b.mu.Lock()
	if b.all[id] == p {
		delete(b.all, id)
	}
	b.mu.Unlock()
	p.close()
}

func (p *pack) close() {
	if p.expiry.Stop(); p.open() != nil {
		_ = p.open().Close() // it was only read
	}
}

func (b *borrowedPacks) close() {
	b.mu.Lock()
	all := b.all
	b.all, b.most = nil, 0
	b.mu.Unlock()
	for _, p := range all {
		p.close()
	}
}

// advise passes a hint to the kernel, which is free to ignore it.
func advise(file *os.File, offset, length int64, advice int) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fadvise(int(fd), offset, length, advice) })
	}
}

// preload starts to read a range into the page cache. Linux cuts one hint to the disk's read-ahead.
func preload(file *os.File, offset, length int64) {
	const usual = 128 << 10
	for end := offset + length; offset < end; offset += usual {
		advise(file, offset, min(usual, end-offset), unix.FADV_WILLNEED)
	}
}
