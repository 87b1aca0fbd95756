package nfs

import (
	"net/netip"
	"strings"
	"sync/atomic"
)

// locator returns a function that names a client's machine, if that has volumes. A machine may be
// given its first volume after it has mounted, so the answer is renewed when the volumes change.
func (s *Server) locator(addr netip.Addr, owner string) func() string {
	type answer struct {
		host    string
		changes uint64
	}
	name := hostName(owner)
	var last atomic.Pointer[answer]
	return func() string {
		a, changes := last.Load(), s.volumeChanges.Load()
		if a == nil || a.changes != changes {
			a = &answer{s.opts.Volumes.HostOf(addr, name), changes}
			last.Store(a)
		}
		return a.host
	}
}

// hostName returns the end of a client's owner string: Linux puts its host name after a space or a slash.
func hostName(owner string) string { return owner[strings.LastIndexAny(owner, " /")+1:] }
