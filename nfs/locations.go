package nfs

import "github.com/terracefs/terrace/internal/xdr"

// writeLocations encodes fs_locations (RFC 8881, section 11.16): the addresses at which this same
// server has the file's share. A client may spread one session over them.
func writeLocations(w *xdr.Writer, s *subject) {
	writeRoot := func() {
		if share := s.server.shares[shareOf(s.ID)]; share != nil {
			w.Uint32(1)
			w.String(share.Name)
		} else {
			w.Uint32(0)
		}
	}
	writeRoot()
	w.Uint32(1)
	w.Uint32(uint32(len(s.server.opts.Addresses)))
	for _, address := range s.server.opts.Addresses {
		w.String(address.String())
	}
	writeRoot()
}
