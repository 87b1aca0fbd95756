package tiers

import (
	"net/netip"
	"slices"
	"strings"
)

// hostIdentity is how a volume's machine can be recognised, parsed once from its Spec.
type hostIdentity struct {
	aliasNames []string
	aliasNets  []netip.Prefix
	addresses  []netip.Addr
	folder     bool
}

func identify(spec Spec) hostIdentity {
	h := hostIdentity{folder: isFolder(spec)}
	for _, alias := range spec.Aliases {
		if net, err := netip.ParsePrefix(alias); err == nil {
			h.aliasNets = append(h.aliasNets, net)
		} else if addr, err := netip.ParseAddr(alias); err == nil {
			h.aliasNets = append(h.aliasNets, netip.PrefixFrom(plain(addr), plain(addr).BitLen()))
		} else {
			h.aliasNames = append(h.aliasNames, alias)
		}
	}
	for _, text := range append([]string{spec.Host}, spec.Addresses...) {
		if addr, err := netip.ParseAddr(text); err == nil {
			h.addresses = append(h.addresses, plain(addr))
		}
	}
	return h
}

func plain(addr netip.Addr) netip.Addr { return addr.Unmap().WithZone("") }

// HostOf returns the Spec.Host of the volumes on a client's machine, or "". It goes by aliases,
// then by the client's address, then by the names that the client gave. A loopback client that
// matches nothing else is on the host of the folder volumes.
func (s *Set) HostOf(addr netip.Addr, names ...string) string {
	addr = plain(addr)
	all := s.All()
	// An export at localhost is on the folders' machine, which has a better name.
	localhost := addr == netip.IPv6Loopback() || addr == netip.AddrFrom4([4]byte{127, 0, 0, 1})
	byAddress := !localhost || !slices.ContainsFunc(all, func(m *Member) bool { return m.host.folder })

	var host string
	var best [4]int
	for _, m := range all {
		evidence := [4]int{
			m.host.aliasMatch(addr, names),
			score(byAddress && m.hasAddress(addr)),
			nameMatch(m.Spec.Host, names),
			score(addr.IsLoopback() && m.host.folder),
		}
		if m.Spec.Host != "" && slices.Compare(evidence[:], best[:]) > 0 {
			host, best = m.Spec.Host, evidence
		}
	}
	return host
}

func score(match bool) int {
	if match {
		return 1
	}
	return 0
}

func (m *Member) hasAddress(addr netip.Addr) bool {
	return slices.Contains(m.host.addresses, addr) ||
		slices.ContainsFunc(m.state.Load().resolved, func(a netip.AddrPort) bool { return plain(a.Addr()) == addr })
}

// aliasMatch is higher for a narrower network, and highest for a name.
func (h hostIdentity) aliasMatch(addr netip.Addr, names []string) int {
	const anyNetwork = 1 + 128
	best := 0
	for _, net := range h.aliasNets {
		if net.Contains(addr) {
			best = max(best, 1+net.Bits())
		}
	}
	for _, alias := range h.aliasNames {
		if match := nameMatch(alias, names); match > 0 {
			best = max(best, anyNetwork+match)
		}
	}
	return best
}

// nameMatch is 2 if host is among names, and 1 if one is the other without its domain.
func nameMatch(host string, names []string) int {
	host = strings.TrimSuffix(host, ".")
	best := 0
	for _, name := range names {
		switch name = strings.TrimSuffix(name, "."); {
		case name == "":
		case strings.EqualFold(host, name):
			return 2
		case isShortFor(name, host), isShortFor(host, name):
			best = 1
		}
	}
	return best
}

func isShortFor(short, full string) bool {
	if first, _, _ := strings.Cut(full, "."); !strings.EqualFold(short, first) {
		return false
	}
	_, err := netip.ParseAddr(full)
	return err != nil
}
