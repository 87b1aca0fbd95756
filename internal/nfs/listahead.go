package nfs

import (
	"context"
	"slices"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
)

const (
	aheadQueue   = 16 // listings that may wait; any more go without
	aheadReaders = 8  // reads that the metadata disk is given at once
	// aheadStride is how many neighbouring records are taken to share a page of the store.
	aheadStride = 16
)

// nextPage is the part of a folder that a client is about to list.
type nextPage struct {
	dir     namespace.ID
	after   uint64
	entries int
}

// expect asks for a page to be read ahead, and does not wait.
func (s *Server) expect(page nextPage) {
	select {
	case s.nextPages <- page:
	default:
	}
}

// listAhead brings the records of expected pages into memory. A listing by itself would wait for the
// disk once for each page of the store, one after the other.
func (s *Server) listAhead(ctx context.Context) {
	for {
		select {
		case page := <-s.nextPages:
			s.load(page.dir.Share(), s.sample(page))
		case <-ctx.Done():
			return
		}
	}
}

// sample returns one file for each run of neighbours in a page, which costs little if all are in memory.
func (s *Server) sample(page nextPage) (ids []namespace.ID) {
	_ = s.ns.View(page.dir.Share(), func(v *namespace.View) error { // the listing itself reports any fault
		for e := range v.Entries(page.dir, page.after) {
			if len(ids) == 0 || ids[len(ids)-1]/aheadStride != e.File/aheadStride {
				ids = append(ids, e.File)
			}
			if page.entries--; page.entries <= 0 {
				break
			}
		}
		return nil
	})
	return ids
}

func (s *Server) load(share namespace.ShareID, ids []namespace.ID) {
	var readers sync.WaitGroup
	for part := range slices.Chunk(ids, len(ids)/aheadReaders+1) {
		readers.Go(func() {
			_ = s.ns.View(share, func(v *namespace.View) error {
				for _, id := range part {
					_, _ = v.Inode(id)
				}
				return nil
			})
		})
	}
	readers.Wait()
}
