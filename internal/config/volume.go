package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/hostlist"
	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/units"
	"github.com/terracefs/terrace/internal/yamlfile"
)

const (
	maxVolumes = hostlist.Max
	// maxListed bounds a volume's labels, addresses and aliases, which a host list multiplies.
	maxListed = 64
)

var (
	errTooManyVolumes = fmt.Errorf("more than the limit of %d volumes", maxVolumes)
	tierNames         = []string{string(tiers.NVMe), string(tiers.NAS), string(tiers.S3)}
)

// entry is one item of volumes, which its url may expand to many.
type entry struct {
	node      *yamlfile.Node
	given     map[string]*yamlfile.Node
	locations []location
	shared    tiers.Spec // what they all have in common
}

func (p *parser) volume(n *yamlfile.Node) {
	if p.volumes.expanded > maxVolumes {
		return
	}
	before := n.Mistakes()
	e := p.readEntry(n)
	if p.volumes.expanded += len(e.locations); p.volumes.expanded > maxVolumes {
		n.Failf("%v", errTooManyVolumes)
	}
	if n.Mistakes() == before {
		e.checkKind()
	}
	if n.Mistakes() == before {
		for i, spec := range e.specs() {
			if n.Mistakes() > before {
				break // one mistake would be repeated for every host
			}
			p.volumes.add(e, spec, e.locations[i])
			p.config.Volumes = append(p.config.Volumes, spec)
		}
	}
	p.volumes.incomplete = p.volumes.incomplete || n.Mistakes() > before
}

func (p *parser) readEntry(n *yamlfile.Node) *entry {
	e := &entry{node: n, given: map[string]*yamlfile.Node{}}
	s := &e.shared
	later := func(*yamlfile.Node) {} // read once the url is known
	keys := yamlfile.Keys{
		"url":  yamlfile.Into(&e.locations, p.locations),
		"name": later, "host": later, "addresses": later, "aliases": later,
		"tier":                 yamlfile.Into(&s.Tier, parseTier),
		"labels":               func(n *yamlfile.Node) { s.Labels = readLabels(n) },
		"capacity":             yamlfile.Into(&s.Capacity, parseCapacity),
		"durability":           yamlfile.Into(&s.Durability, units.Nines),
		"availability":         yamlfile.Into(&s.Availability, units.Nines),
		"read_speed":           yamlfile.Into(&s.ReadSpeed, units.Rate),
		"endpoint":             yamlfile.Into(&s.Endpoint, parseEndpoint),
		"region":               yamlfile.Into(&s.Region, func(text string) (string, error) { return text, checkName(text) }),
		"instance_credentials": yamlfile.Into(&s.InstanceCredentials, yamlfile.Bool),
		"bandwidth":            yamlfile.Into(&s.Bandwidth, units.Rate),
		"high_water":           yamlfile.Into(&s.HighWater, units.Percent),
	}
	for key, read := range keys {
		keys[key] = func(n *yamlfile.Node) { e.given[key] = n; read(n) }
	}
	n.Fields(keys, "url")
	return e
}

// checkKind refuses the keys that mean nothing for this kind of url.
func (e *entry) checkKind() {
	kind := e.locations[0].scheme
	only := func(applies bool, where string, keys ...string) {
		for _, key := range keys {
			if n := e.given[key]; n != nil && !applies {
				n.Failf("applies only to %s; remove it", where)
			}
		}
	}
	only(kind == bucket, "s3:// volumes", "endpoint", "region", "instance_credentials")
	only(kind == export, "nfs:// volumes", "addresses")
	only(kind != bucket, "folders and nfs:// volumes", "host", "aliases")
	switch {
	case e.shared.Tier != "":
	case kind == bucket:
		e.shared.Tier = tiers.S3
	default:
		e.node.Failf(`the key "tier" is missing; add tier: nvme or tier: nas`)
	}
}

// specs returns one volume for each location.
func (e *entry) specs() []tiers.Spec {
	hostCount := e.locations[len(e.locations)-1].hostIndex + 1
	names := expandTo(e.given["name"], len(e.locations), "volume", checkName)
	hosts := expandTo(e.given["host"], hostCount, "host", checkHost)
	addresses := perHost(e.given["addresses"], hostCount, checkAddress)
	aliases := perHost(e.given["aliases"], hostCount, checkAlias)

	specs := make([]tiers.Spec, len(e.locations))
	for i, l := range e.locations {
		s := e.shared
		s.URL, s.Labels = l.url, maps.Clone(s.Labels)
		s.Addresses, s.Aliases = slices.Clone(addresses[l.hostIndex]), slices.Clone(aliases[l.hostIndex])
		if s.Host = strings.ToLower(hosts[l.hostIndex]); s.Host == "" {
			s.Host = e.defaultHost(l)
		}
		s.Name = cmp.Or(names[i], defaultName(l, s.Host))
		specs[i] = s
	}
	return specs
}

func (e *entry) defaultHost(l location) string {
	switch l.scheme {
	case export:
		return l.host
	case folder:
		host, err := os.Hostname()
		if err != nil {
			e.node.Failf("this machine's name is unknown (%v); set host", err)
		}
		return strings.ToLower(host)
	default:
		return ""
	}
}

// defaultName depends on its own entry alone, so that adding a volume never renames another.
func defaultName(l location, host string) string {
	switch {
	case l.scheme == folder:
		return cmp.Or(l.drive, path.Base(l.path))
	case l.drive != "":
		return cmp.Or(host, l.host) + "-" + l.drive
	}
	return cmp.Or(host, l.host)
}

// expandTo reads a value that has one item for each host or volume of the url. If n is nil or
// wrong, the items are empty.
func expandTo(n *yamlfile.Node, count int, what string, check func(string) error) []string {
	if n == nil {
		return make([]string, count)
	}
	items, ok := yamlfile.As(n, func(text string) ([]string, error) {
		items, err := hostlist.Expand(text)
		if err != nil {
			return nil, err
		}
		if len(items) != count {
			return nil, fmt.Errorf("%q gives %d, but the url needs one for each %s, %d in all; write a list of that length, or remove it",
				text, len(items), what, count)
		}
		for _, item := range items {
			if err := check(item); err != nil {
				return nil, err
			}
		}
		return items, nil
	})
	if !ok {
		return make([]string, count)
	}
	return items
}

// perHost reads a list of values that each have one item for each host.
func perHost(n *yamlfile.Node, hosts int, check func(string) error) [][]string {
	lists := make([][]string, hosts)
	if n == nil {
		return lists
	}
	if len(n.Items()) > maxListed {
		n.Failf("more than the limit of %d", maxListed)
		return lists
	}
	for _, item := range n.Items() {
		for i, value := range expandTo(item, hosts, "host", check) {
			lists[i] = append(lists[i], value)
		}
	}
	return lists
}

func checkHost(text string) error {
	if !isHost(text) {
		return fmt.Errorf("%q is not a host's name or address; write one such as gpu01", text)
	}
	return nil
}

func checkAddress(text string) error {
	if _, err := netip.ParseAddr(text); err != nil {
		return fmt.Errorf("%q is not an IP address; write a list such as [10.1.0.5, 10.2.0.5]", text)
	}
	return nil
}

func checkAlias(text string) error {
	if _, ok := parseNetwork(text); !ok && !isHost(text) {
		return fmt.Errorf("%q is not a name, address or network; write a list such as [gpu01-ib, 10.8.1.0/24]", text)
	}
	return nil
}

func parseTier(text string) (tiers.Tier, error) {
	if tier := strings.ToLower(text); slices.Contains(tierNames, tier) {
		return tiers.Tier(tier), nil
	}
	return "", fmt.Errorf("%q is not a tier; %s", text, yamlfile.Suggest(text, tierNames))
}

func parseCapacity(text string) (int64, error) {
	size, err := units.Size(text)
	if err == nil && size < 1024 {
		err = fmt.Errorf("%q is only %d bytes; write a unit, as in 500GB, or remove it to have no cap", text, size)
	}
	return size, err
}

func readLabels(n *yamlfile.Node) map[string]string {
	labels := map[string]string{}
	for key, value := range n.Entries() {
		labels[key], _ = yamlfile.As(value, func(text string) (string, error) {
			switch {
			case strings.EqualFold(key, objectives.SpreadHost):
				return "", errors.New("host is not a label; set the volume's own host key")
			case strings.ContainsAny(text, "=,"):
				return "", fmt.Errorf(`%q could not be selected; leave out "=" and ","`, text)
			}
			return text, checkName(key)
		})
	}
	if len(labels) > maxListed {
		n.Failf("more than the limit of %d", maxListed)
	}
	return labels
}
