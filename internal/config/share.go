package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/terracefs/terrace/internal/yamlfile"
)

func loopback() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
}

func (p *parser) share(n *yamlfile.Node) {
	s := Share{Clients: loopback(), Secure: true}
	n.Fields(yamlfile.Keys{
		"name": func(n *yamlfile.Node) {
			s.Name, _ = yamlfile.As(n, parseShareName)
			if line, taken := p.shareLines[s.Name]; taken && s.Name != "" {
				n.Failf("%q is also the share on line %d; give each its own name", s.Name, line)
			}
			p.shareLines[s.Name] = n.Line
		},
		"clients": func(n *yamlfile.Node) {
			s.Clients = nil
			for _, item := range n.Some() {
				networks, _ := yamlfile.As(item, parseClients)
				s.Clients = append(s.Clients, networks...)
			}
		},
		"root_squash": func(n *yamlfile.Node) {
			squash, _ := yamlfile.As(n, yamlfile.Bool)
			s.RootSquash = &squash
		},
		"group":     func(n *yamlfile.Node) { s.Group, p.groups.named = n.Text(), append(p.groups.named, n) },
		"read_only": yamlfile.Into(&s.ReadOnly, yamlfile.Bool),
		"secure":    yamlfile.Into(&s.Secure, yamlfile.Bool),
		"quota":     s.readQuota,
		"volumes":   func(n *yamlfile.Node) { s.Volumes = p.shareVolumes(n) },
	}, "name")
	p.config.Shares = append(p.config.Shares, s)
}

// plainName is safe in paths, selectors, URLs and shells.
var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.-]*$`)

func checkName(name string) error {
	const most = 255
	if len(name) > most || !plainName.MatchString(name) {
		return fmt.Errorf(`%q is not a valid name; start with a letter or digit, and use up to %d of those, "-", "_" and "."`, name, most)
	}
	return nil
}

func parseShareName(text string) (string, error) {
	name := strings.Trim(text, "/")
	return name, checkName(name)
}

func parseClients(text string) ([]netip.Prefix, error) {
	switch strings.ToLower(text) {
	case "localhost":
		return loopback(), nil
	case "*":
		return nil, fmt.Errorf(`%q is not a network; write [0.0.0.0/0, "::/0"] to let everyone in`, text)
	}
	network, ok := parseNetwork(text)
	if !ok {
		return nil, fmt.Errorf("%q is not an IP address or network; write a list such as [10.0.0.7, 10.1.0.0/24]", text)
	}
	return []netip.Prefix{network}, nil
}

// parseNetwork reads an address or a CIDR. IPv4 in IPv6 form becomes IPv4, as clients' addresses do.
func parseNetwork(text string) (netip.Prefix, bool) {
	if addr, err := netip.ParseAddr(text); err == nil {
		addr = addr.Unmap()
		return netip.PrefixFrom(addr, addr.BitLen()), true
	}
	network, err := netip.ParsePrefix(text)
	if network.Addr().Is4In6() {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	return network.Masked(), err == nil && network.IsValid()
}
