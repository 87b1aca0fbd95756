package nfs

import (
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// writeImplementation writes an nfs_impl_id4. By it, `mds doctor` knows a mount without touching it.
func writeImplementation(w *xdr.Writer) {
	w.Uint32(1)
	w.String("") // no domain
	w.String(exam.Implementation)
	nfs4.WriteTime(w, time.Unix(0, 0))
}

// Clients describes the clients that have mounted.
func (s *Server) Clients() []exam.Client {
	var all []exam.Client
	for _, m := range s.state.Mounted() {
		owner := strings.TrimPrefix(m.Owner, m.Origin)
		all = append(all, exam.Client{
			Name: hostName(owner), Addr: m.Addr, Host: m.Host(), Kernel: strings.HasPrefix(owner, "Linux NFS"),
			Unprivileged: m.Origin != "", Connections: m.Connections, Displaced: m.Displaced,
		})
	}
	return all
}
