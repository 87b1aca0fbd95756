package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/schedule"
	"github.com/terracefs/terrace/internal/units"
	"github.com/terracefs/terrace/internal/yamlfile"
)

const (
	nfsPort  = "2049"
	nfs3Port = "2050"
	apiPort  = "7049"
	maxJobs  = 1024
)

type parser struct {
	config Config
	dir    string // where relative paths start

	shareLines map[string]int
	volumes    volumeIndex
	groups     groupIndex
	// For the checks that span keys.
	listenAt             map[*string]*yamlfile.Node
	backupTo, failoverAt *yamlfile.Node
	confinements         []confinement
}

func defaults() Config {
	return Config{
		NFS:         NFS{Listen: "127.0.0.1:" + nfsPort, Lease: 30 * time.Second, OwnerIDs: IDRange{2_000_000_000, 2_099_999_999}},
		API:         API{Listen: "127.0.0.1:" + apiPort},
		Mover:       Mover{Enabled: true, Jobs: 8},
		RepairAfter: 10 * time.Minute,
		DeleteAfter: 2 * time.Hour,
	}
}

func parse(name, dir string, data []byte) (*Config, error) {
	root, err := yamlfile.Parse(name, data)
	if err != nil {
		return nil, err
	}
	p := &parser{config: defaults(), dir: dir, shareLines: map[string]int{}, volumes: newVolumeIndex(), listenAt: map[*string]*yamlfile.Node{}}
	root.Fields(p.keys(), "data", "shares", "volumes")
	p.checkGroups(root)
	p.checkPorts()
	p.checkBackup()
	p.checkFailover()
	p.checkConfinements()
	if err := root.Err(); err != nil {
		return nil, err
	}
	return &p.config, nil
}

func (p *parser) keys() yamlfile.Keys {
	c := &p.config
	return yamlfile.Keys{
		"data":       yamlfile.Into(&c.Data, p.path),
		"objectives": yamlfile.Into(&c.Objectives, p.path),
		"nfs": section(yamlfile.Keys{
			"listen":         p.listen(&c.NFS.Listen, nfsPort),
			"addresses":      p.trunked,
			"lease":          yamlfile.Into(&c.NFS.Lease, parseLease),
			"owner_ids":      yamlfile.Into(&c.NFS.OwnerIDs, parseIDRange),
			"delegate_times": yamlfile.Into(&c.NFS.DelegateTimes, yamlfile.Bool),
		}),
		"nfs3": section(yamlfile.Keys{"listen": p.listen(&c.NFS3.Listen, nfs3Port)}, "listen"),
		"api":  p.api,
		"s3":   p.s3,
		"mover": section(yamlfile.Keys{
			"enabled": yamlfile.Into(&c.Mover.Enabled, yamlfile.Bool),
			"jobs":    yamlfile.Into(&c.Mover.Jobs, yamlfile.Int(1, maxJobs)),
		}),
		"store":        yamlfile.Into(&c.Store, parseStore),
		"failover":     p.failover,
		"backup":       p.backup,
		"scrub":        section(yamlfile.Keys{"schedule": yamlfile.Into(&c.Scrub.Schedule, schedule.Parse)}, "schedule"),
		"repair_after": yamlfile.Into(&c.RepairAfter, parseRepairAfter),
		"delete_after": yamlfile.Into(&c.DeleteAfter, units.Duration),
		"groups":       p.groupList,
		"shares":       each(p.share),
		"volumes":      each(p.volume),
	}
}

func section(keys yamlfile.Keys, required ...string) func(*yamlfile.Node) {
	return func(n *yamlfile.Node) { n.Fields(keys, required...) }
}

func each(read func(*yamlfile.Node)) func(*yamlfile.Node) {
	return func(n *yamlfile.Node) {
		items := n.Items()
		if len(items) == 0 {
			n.Failf("is empty; add at least one")
		}
		for _, item := range items {
			read(item)
		}
	}
}

// path makes a path of the file absolute.
func (p *parser) path(text string) (string, error) {
	switch {
	case strings.ContainsAny(text, "\x00\n"):
		return "", errors.New("a path cannot hold a line break or a zero byte")
	case strings.HasPrefix(text, "$"):
		return "", errors.New("variables are not expanded; write the path in full, or start it with ~/")
	case text == "~" || strings.HasPrefix(text, "~/"):
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand ~ (%w); write the path in full", err)
		}
		text = home + text[1:]
	}
	if filepath.IsAbs(text) {
		return filepath.Clean(text), nil
	}
	return filepath.Join(p.dir, text), nil
}

func (p *parser) listen(to *string, defaultPort string) func(*yamlfile.Node) {
	return func(n *yamlfile.Node) {
		p.listenAt[to] = n
		yamlfile.Into(to, func(text string) (string, error) { return parseListen(text, defaultPort) })(n)
	}
}

func parseListen(text, defaultPort string) (string, error) {
	if _, err := strconv.Atoi(text); err == nil {
		return "", fmt.Errorf(`%q lacks an address; write "127.0.0.1:%[2]s" for this machine or "0.0.0.0:%[2]s" for all`, text, text)
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), defaultPort
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || host != "" && !isHost(host) {
		return "", fmt.Errorf(`%q is not an address and a port up to 65535; write one such as "0.0.0.0:%s"`, text, defaultPort)
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

var (
	hostName = regexp.MustCompile(`^[\w][\w-]*(\.[\w-]+)*\.?$`)
	numeric  = regexp.MustCompile(`^[\d.]+$`)
)

// isHost reports whether text is an IP address or could be a host's name.
func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || len(text) <= 253 && hostName.MatchString(text) && !numeric.MatchString(text)
}

func isWildcard(host string) bool {
	addr, err := netip.ParseAddr(host)
	return host == "" || err == nil && addr.IsUnspecified()
}

func (p *parser) checkPorts() {
	c := &p.config
	all := []struct {
		key    string
		listen *string
	}{{"nfs", &c.NFS.Listen}, {"nfs3", &c.NFS3.Listen}, {"api", &c.API.Listen}, {"s3", &c.S3.Listen}}
	for i, a := range all {
		host, port, off := net.SplitHostPort(*a.listen)
		for _, b := range all[i+1:] {
			otherHost, otherPort, _ := net.SplitHostPort(*b.listen)
			if off == nil && port == otherPort && port != "0" && (host == otherHost || isWildcard(host) || isWildcard(otherHost)) {
				cmp.Or(p.listenAt[b.listen], p.listenAt[a.listen]).Failf("%s and %s both listen on port %s; give each its own", a.key, b.key, port)
			}
		}
	}
}

func parseLease(text string) (time.Duration, error) {
	lease, err := units.Duration(text)
	if err == nil && (lease < time.Second || lease > time.Hour || lease%time.Second != 0) {
		err = fmt.Errorf("expected whole seconds from 1s to 1h, not %q", text)
	}
	return lease, err
}

func parseRepairAfter(text string) (time.Duration, error) {
	after, err := units.Duration(text)
	if err == nil && after == 0 {
		err = errors.New("0 would copy a volume's files at its first missed answer; write a time such as 10m")
	}
	return after, err
}

func parseIDRange(text string) (IDRange, error) {
	const (
		fewest = 1000 // so that a fenced id does not soon come round again
		nobody = 65534
	)
	from, to, _ := strings.Cut(text, "-")
	first, err1 := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
	last, err2 := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
	switch {
	case err1 != nil || err2 != nil || first > last:
		return IDRange{}, fmt.Errorf("%q is not a range of ids; write FIRST-LAST, such as 2000000000-2099999999", text)
	case first == 0 || first <= nobody+1 && last >= nobody || last >= math.MaxUint32-1:
		return IDRange{}, fmt.Errorf("%q includes the id of root or nobody; choose ids that no user has", text)
	case last-first+1 < fewest:
		return IDRange{}, fmt.Errorf("%q is too small for fencing; reserve at least %d ids", text, fewest)
	}
	return IDRange{uint32(first), uint32(last)}, nil
}

func (p *parser) backup(n *yamlfile.Node) {
	b := &p.config.Backup
	var err error
	if b.Schedule, err = schedule.Parse("@hourly"); err != nil {
		n.Failf("%v", err)
	}
	n.Fields(yamlfile.Keys{
		"to":       func(n *yamlfile.Node) { b.To, p.backupTo = n.Text(), n },
		"schedule": yamlfile.Into(&b.Schedule, schedule.Parse),
	}, "to")
}

func (p *parser) checkBackup() {
	b := &p.config.Backup
	if b.To == "" || p.volumes.incomplete || len(p.config.Volumes) == 0 {
		return
	}
	var names []string
	for _, v := range p.config.Volumes {
		if strings.EqualFold(v.Name, b.To) {
			b.To = v.Name
			return
		}
		names = append(names, v.Name)
	}
	p.backupTo.Failf("no volume is called %q; %s", b.To, yamlfile.Suggest(b.To, names))
}

// trunked reads the server's own addresses.
func (p *parser) trunked(n *yamlfile.Node) {
	p.groups.trunkedAt, p.config.NFS.Addresses = n, serverAddresses(n.Items())
}

func parseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil {
		err = fmt.Errorf("%q is not an IP address; write one such as 10.0.0.100", text)
	}
	return address, err
}

func serverAddresses(items []*yamlfile.Node) (all []netip.Addr) {
	const most = 10 // that Linux reads
	for _, item := range items {
		address, ok := yamlfile.As(item, parseAddress)
		switch {
		case !ok:
		case address.IsUnspecified() || address.Zone() != "":
			item.Failf("%s is not an address that clients can connect to", address)
		case len(all) == most:
			item.Failf("clients take at most %d addresses", most)
			return all
		default:
			all = append(all, address.Unmap())
		}
	}
	return all
}
