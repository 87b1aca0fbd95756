package config

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/netip"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/terracefs/terrace/internal/yamlfile"
)

// MainGroup is the group that keeps the records which all have in common, and the shares that name no other.
const MainGroup = "main"

// Group is a set of shares that one mds serves at a time.
type Group struct {
	Name string
	// Addresses follow its owner. The first is the service address, and any others are for trunking.
	Addresses []netip.Addr
	// Store is the PostgreSQL that holds its metadata.
	Store StoreURL
	// NFS, NFS3, API and S3 are where other machines reach it. A gateway's is not valid if that is off.
	NFS, NFS3, API, S3 netip.AddrPort
}

// GroupName returns the name of the group that the configuration is for.
func (c *Config) GroupName() string { return cmp.Or(c.group, MainGroup) }

// Group finds one of Groups.
func (c *Config) Group(name string) (Group, bool) {
	i := slices.IndexFunc(c.Groups, func(g Group) bool { return g.Name == name })
	if i < 0 {
		return Group{}, false
	}
	return c.Groups[i], true
}

// AllShares returns the shares of every group.
func (c *Config) AllShares() []Share { return slices.Concat(c.Shares, c.Foreign) }

// ForGroup returns the configuration as one group's mds sees it: with that group's data folder, store,
// addresses and shares. An empty name is MainGroup. The receiver may be another group's.
func (c *Config) ForGroup(name string) (*Config, error) {
	name = cmp.Or(name, MainGroup)
	g, found := c.Group(name)
	switch {
	case name == c.group || len(c.Groups) == 0 && name == MainGroup:
		return c, nil
	case len(c.Groups) == 0:
		return nil, fmt.Errorf("no group is called %q: the configuration has no `groups`", name)
	case !found:
		return nil, fmt.Errorf("no group is called %q; %s", name, yamlfile.Suggest(name, groupNames(c.Groups)))
	}
	v := *c
	v.group, v.top, v.Store = name, cmp.Or(c.top, c.Data), g.Store
	if v.Data = v.top; name != MainGroup {
		v.Data = filepath.Join(v.top, "groups", name)
	}
	v.NFS.Listen, v.NFS3.Listen = listenAt(c.NFS.Listen, g.NFS), listenAt(c.NFS3.Listen, g.NFS3)
	v.API.Listen, v.S3.Listen = listenAt(c.API.Listen, g.API), listenAt(c.S3.Listen, g.S3)
	if v.NFS.Addresses = nil; len(g.Addresses) > 1 {
		v.NFS.Addresses = g.Addresses
	}
	v.Shares, v.Foreign = nil, nil
	for _, s := range c.AllShares() {
		if s.Group = cmp.Or(s.Group, MainGroup); s.Group == name {
			v.Shares = append(v.Shares, s)
		} else {
			v.Foreign = append(v.Foreign, s)
		}
	}
	return &v, nil
}

// listenAt returns where a group listens. A wildcard stays one, for an address that comes and goes.
func listenAt(common string, own netip.AddrPort) string {
	switch host, _, _ := net.SplitHostPort(common); {
	case common == "":
		return ""
	case isWildcard(host):
		return net.JoinHostPort(host, strconv.Itoa(int(own.Port())))
	}
	return own.String()
}

func groupNames(groups []Group) (names []string) {
	for _, g := range groups {
		names = append(names, g.Name)
	}
	return names
}

// groupIndex holds what the checks of groups need once every key is read.
type groupIndex struct {
	at, trunkedAt *yamlfile.Node
	entries       []groupEntry
	// named are the `group` keys of shares.
	named []*yamlfile.Node
}

type groupEntry struct {
	Group
	at    *yamlfile.Node
	ports struct{ nfs, nfs3, api, s3 int }
}

// A group's name is part of a schema's, a folder's and a connection's, and has only one spelling.
var groupName = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,23}$`)

// CheckGroupName refuses a name that no group can have.
func CheckGroupName(name string) error {
	if !groupName.MatchString(name) {
		return fmt.Errorf(`%q is not a valid name for a group; start with a lower-case letter, and use up to 24 of those, digits, "-" and "_"`, name)
	}
	return nil
}

func (p *parser) groupList(n *yamlfile.Node) {
	p.groups.at = n
	each(p.group)(n)
}

func (p *parser) group(n *yamlfile.Node) {
	e := groupEntry{at: n}
	port := yamlfile.Int(1, math.MaxUint16)
	n.Fields(yamlfile.Keys{
		"name":    yamlfile.Into(&e.Name, func(text string) (string, error) { return text, CheckGroupName(text) }),
		"address": func(n *yamlfile.Node) { e.Addresses = serverAddresses(n.Some()) },
		"store":   yamlfile.Into(&e.Store, parseStore),
		"ports": section(yamlfile.Keys{
			"nfs": yamlfile.Into(&e.ports.nfs, port), "nfs3": yamlfile.Into(&e.ports.nfs3, port),
			"api": yamlfile.Into(&e.ports.api, port), "s3": yamlfile.Into(&e.ports.s3, port),
		}),
	}, "name", "address")
	p.groups.entries = append(p.groups.entries, e)
}

// checkGroups fills in Groups, and checks the shares against them.
func (p *parser) checkGroups(root *yamlfile.Node) {
	if root.Mistakes() > 0 { // a group may be half read
		return
	}
	c := &p.config
	taken := make(map[netip.AddrPort]string)
	for _, e := range p.groups.entries {
		if _, twice := c.Group(e.Name); twice {
			e.at.Failf("an earlier group is also called %q; give each its own name", e.Name)
			return
		}
		c.Groups = append(c.Groups, p.completeGroup(e, taken))
	}
	for _, n := range p.groups.named {
		switch _, found := c.Group(n.Text()); {
		case found || len(c.Groups) == 0 && n.Text() == MainGroup:
		case len(c.Groups) == 0:
			n.Failf("no group is called %q; list it in `groups`", n.Text())
		default:
			n.Failf("no group is called %q; %s", n.Text(), yamlfile.Suggest(n.Text(), groupNames(c.Groups)))
		}
	}
	switch _, hasMain := c.Group(MainGroup); {
	case p.groups.at == nil:
	case c.Store == "":
		p.groups.at.Failf("groups need the metadata in PostgreSQL; add `store`")
	case !hasMain:
		p.groups.at.Failf("one group must be called %q; it keeps the volumes and the objectives for all", MainGroup)
	case p.groups.trunkedAt != nil:
		p.groups.trunkedAt.Failf("each group has addresses of its own; list them in its `address`")
	}
}

func (p *parser) completeGroup(e groupEntry, taken map[netip.AddrPort]string) Group {
	c := &p.config
	if e.Name == MainGroup && e.Store != "" {
		e.at.Failf("the group %s is kept in the database that the top-level `store` names; take this one's out", MainGroup)
	}
	if host, _, _ := net.SplitHostPort(c.NFS.Listen); len(e.Addresses) > 1 && !isWildcard(host) {
		e.at.Failf("to serve on several addresses, have nfs.listen name all of them, such as \"0.0.0.0:%s\"", nfsPort)
	}
	place := func(key, listen string, own int) netip.AddrPort {
		_, text, _ := net.SplitHostPort(listen)
		common, _ := strconv.Atoi(text)
		port := uint16(cmp.Or(own, common))
		if listen == "" {
			if own != 0 {
				e.at.Failf("has a port for %s, which is off; configure `%[1]s`, or take the port out", key)
			}
			return netip.AddrPort{}
		}
		if port == 0 {
			e.at.Failf("the other groups cannot find it on port 0; give %s.listen a port, or this group `ports`", key)
		}
		for _, address := range e.Addresses {
			at := netip.AddrPortFrom(address, port)
			if other, clash := taken[at]; clash && port != 0 {
				e.at.Failf("its %s would be at %s, as is %s; give each group its own address", key, at, other)
			}
			taken[at] = fmt.Sprintf("the %s of %s", key, e.Name)
		}
		return netip.AddrPortFrom(e.Addresses[0], port)
	}
	g := e.Group
	g.Store = cmp.Or(g.Store, c.Store)
	g.NFS, g.API = place("nfs", c.NFS.Listen, e.ports.nfs), place("api", c.API.Listen, e.ports.api)
	g.NFS3, g.S3 = place("nfs3", c.NFS3.Listen, e.ports.nfs3), place("s3", c.S3.Listen, e.ports.s3)
	return g
}
