package main

import (
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/config"
)

// nfsAddress returns where the configuration says that a namespace path is served. Going straight to a
// share's group works while any other is down.
func nfsAddress(c *config.Config, path string) string {
	share, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if i := slices.IndexFunc(c.Foreign, func(s config.Share) bool { return s.Name == share }); i >= 0 {
		if view, err := c.ForGroup(c.Foreign[i].Group); err == nil {
			c = view
		}
	}
	host, port, _ := net.SplitHostPort(c.NFS.Listen)
	if host != "" && !net.ParseIP(host).IsUnspecified() {
		return c.NFS.Listen
	}
	if g, found := c.Group(c.GroupName()); found && !isOwnAddress(g.NFS.Addr()) {
		return g.NFS.String()
	}
	return net.JoinHostPort("127.0.0.1", port) // from which a user needs no reserved port
}

func isOwnAddress(address netip.Addr) bool {
	own, _ := net.InterfaceAddrs() // without them, the address still works
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}
