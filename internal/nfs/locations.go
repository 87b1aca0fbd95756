package nfs

import (
	"cmp"

	"github.com/terracefs/terrace/internal/xdr"
)

// writeLocations encodes fs_locations (RFC 8881, section 11.16): the server of an absent share, or else
// the addresses of this one, over which a client may spread a session.
func writeLocations(w *xdr.Writer, s *subject) {
	share := cmp.Or(s.server.shares[shareOf(s.ID)], s.server.referrals[shareOf(s.ID)])
	var root, servers []string
	if share != nil {
		root = []string{share.Name}
	}
	if share != nil && share.absent() {
		servers = []string{locationOf(share.Elsewhere)}
	} else {
		for _, address := range s.server.opts.Addresses {
			servers = append(servers, address.String())
		}
	}
	writeStrings(w, root)
	if len(servers) == 0 {
		w.Uint32(0)
		return
	}
	w.Uint32(1)
	writeStrings(w, servers)
	writeStrings(w, root)
}

func writeStrings(w *xdr.Writer, list []string) {
	w.Uint32(uint32(len(list)))
	for _, s := range list {
		w.String(s)
	}
}
