package bypass

import (
	"math"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	// OpLocate asks where in the packs on the caller's host some files lie. Its argument is a list of
	// paths below the current filehandle, and its result a Located. docs/bypass.md has the XDR.
	OpLocate nfs4.Op = 0x54520001
	// MaxLocate bounds the paths of one call.
	MaxLocate = 512
	// MaxPath bounds each.
	MaxPath = 4095
)

// Ticket names a pack. It is of use only to the client that it was given to.
type Ticket [16]byte

// Pack is what a client needs to borrow a pack, and to plan its reads.
type Pack struct {
	ID     uint64
	Volume uint32
	// Lender is a user, other than root, from whom the descriptor may be taken.
	Lender  uint32
	Size    int64
	Members uint32
	Ticket  Ticket
}

// Place is where a file's bytes lie.
type Place struct {
	// Pack counts from 1 in Located.Packs. It is 0 for a file that must be read as any other.
	Pack           uint32
	Offset, Length int64
}

// Located has a Place for each path that was asked about.
type Located struct {
	Packs  []Pack
	Places []Place
}

// Write encodes the result of OpLocate.
func (l Located) Write(w *xdr.Writer) {
	w.Uint32(uint32(len(l.Packs)))
	for _, p := range l.Packs {
		w.Uint64(p.ID)
		w.Uint32(p.Volume)
		w.Uint32(p.Lender)
		w.Uint64(uint64(p.Size))
		w.Uint32(p.Members)
		w.Fixed(p.Ticket[:])
	}
	w.Uint32(uint32(len(l.Places)))
	for _, p := range l.Places {
		w.Uint32(p.Pack)
		w.Uint32(uint32(p.Offset))
		w.Uint32(uint32(p.Length))
	}
}

// ReadLocated decodes the result for n paths. Every place lies within its pack, or r fails.
func ReadLocated(r *xdr.Reader, n int) Located {
	l := Located{Packs: make([]Pack, r.Count(n)), Places: make([]Place, n)}
	for i := range l.Packs {
		l.Packs[i] = Pack{ID: r.Uint64(), Volume: r.Uint32(), Lender: r.Uint32(), Size: int64(min(r.Uint64(), math.MaxInt32)), Members: r.Uint32()}
		copy(l.Packs[i].Ticket[:], r.Fixed(len(Ticket{})))
	}
	if r.Count(n) != n {
		r.Fail(xdr.ErrValue)
	}
	for i := range l.Places {
		p := Place{r.Enum(uint32(len(l.Packs))), int64(r.Uint32()), int64(r.Uint32())}
		if l.Places[i] = p; r.Err() == nil && p.Pack > 0 && p.Offset+p.Length > l.Packs[p.Pack-1].Size {
			r.Fail(xdr.ErrValue)
		}
	}
	return l
}
