package nfs3gateway

import (
	"cmp"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// trailer is the size of what follows the last entry.
const trailer = 8

// page is one reply's worth of a folder.
type page struct {
	*call
	plus  bool // entries come with attributes and handles
	end   int  // the length that the reply may reach
	count int
	more  bool // an entry did not fit
}

// readDir lists a folder from a cookie. Cookies are the namespace's own, which never go out of date
// and lead straight to their place, so the verifier is not used.
func (c *call) readDir(plus bool) error {
	id, cookie, _, size := c.readHandle(), c.r.Uint64(), c.r.Uint64(), c.r.Uint32()
	if plus { // the first limit, on the names alone, is a hint
		size = c.r.Uint32()
	}
	dir, err := c.stat(id)
	if err != nil {
		return err
	}
	p := page{call: c, plus: plus, end: c.w.Len() + int(min(size, maxIO))}
	writePostOp(c.w, dir)
	c.w.Uint64(0)
	for _, dot := range [...]namespace.Entry{{Name: ".", File: id, Cookie: 1}, {Name: "..", File: cmp.Or(dir.Parent, id), Cookie: 2}} {
		if dot.Cookie > cookie {
			p.add(dot, nil)
		}
	}
	if err := c.user.List(c.ctx, id, cookie, p.add); err != nil {
		return err
	}
	if c.w.Len()+trailer > p.end || p.more && p.count == 0 {
		return nfs4.ErrTooSmall
	}
	c.w.Bool(false)
	c.w.Bool(!p.more)
	return nil
}

// add reports whether the entry fitted. With no inode, the client learns only its name and number.
func (p *page) add(e namespace.Entry, ino *namespace.Inode) bool {
	start := p.w.Len()
	p.w.Bool(true)
	p.w.Uint64(e.File.Serial())
	p.w.String(e.Name)
	p.w.Uint64(e.Cookie)
	if p.plus {
		if ino != nil && p.user.Lags(ino) {
			ino = nil
		}
		writePostOp(p.w, ino)
		if p.w.Bool(ino != nil); ino != nil {
			p.w.Opaque(p.door.Handle(e.File))
		}
	}
	if p.more = p.more || p.w.Len()+trailer > p.end; p.more {
		p.w.Truncate(start)
		return false
	}
	p.count++
	return true
}
