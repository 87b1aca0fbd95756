package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/doctor"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

const (
	firstShare = "ai"
	mountPoint = "/mnt/" + firstShare
)

// blueprint is a cluster as init's flags describe it.
type blueprint struct {
	hosts, networks                 []string
	nvme, archive, endpoint, server string

	// What check makes of them.
	entries []volumeEntry
	volumes []tiers.Spec
	exports []string
}

// volumeEntry is an item of `volumes`.
type volumeEntry struct {
	Name     string     `json:"name,omitempty"`
	URL      string     `json:"url"`
	Endpoint string     `json:"endpoint,omitempty"`
	Tier     tiers.Tier `json:"tier"`
}

func (b *blueprint) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("cluster", pflag.ContinueOnError)
	f.StringArrayVar(&b.hosts, "hosts", nil, "the GPU hosts, as a `list` such as gpu[01-08],big1")
	f.StringSliceVar(&b.networks, "network", nil, "the `networks` of the hosts and the mds, such as 10.0.0.0/24")
	f.StringVar(&b.nvme, "nvme", "/nvme", "the `folder` on each host's NVMe, or a list such as /nvme[0-7]")
	f.StringVar(&b.archive, "archive", "", "the `URL` of a bucket or a NAS, for second copies and backups")
	f.StringVar(&b.endpoint, "endpoint", "", "the `URL` of the archive's S3 service, if that is not AWS")
	f.StringVar(&b.server, "server", "", "the `name` by which the hosts reach the mds (default: this machine's)")
	return f
}

var (
	// hostLists splits at the commas and spaces that are outside brackets.
	hostLists = regexp.MustCompile(`(\[[^\]]*\]|[^,\s])+`)
	// These need no quoting in /etc/exports, /etc/fstab or a shell.
	plainHost, plainPath = regexp.MustCompile(`^\w[\w.-]*$`), regexp.MustCompile(`^(/[\w.+-]+)+$`)
)

func (b *blueprint) check() error {
	lists := hostLists.FindAllString(strings.Join(b.hosts, ","), -1)
	switch {
	case len(lists) == 0 || len(b.networks) == 0:
		return report.BadInput("a cluster needs both --hosts and --network, as in --hosts 'gpu[01-08]' --network 10.0.0.0/24")
	case !strings.HasPrefix(b.nvme, "/") || strings.Contains(b.nvme, "?"):
		return report.BadInput("--nvme %q is not an absolute folder", b.nvme)
	case b.endpoint != "" && b.archive == "":
		return report.BadInput("--endpoint needs --archive s3://BUCKET/PREFIX")
	}
	for _, list := range lists {
		if strings.ContainsAny(list, "/?") {
			return report.BadInput("--hosts %q is not a list of names; the folder goes in --nvme", list)
		}
		if err := b.add("--hosts and --nvme", volumeEntry{URL: "nfs://" + list + b.nvme, Tier: tiers.NVMe}); err != nil {
			return err
		}
	}
	return cmp.Or(b.checkExports(), b.checkServer(), b.checkNetworks(), b.addArchive())
}

// add holds an entry to the rules of terrace.yaml.
func (b *blueprint) add(flag string, e volumeEntry) error {
	item, _ := json.Marshal(e) // strings cannot fail
	specs, err := config.ParseVolumes(item, b.volumes)
	if err != nil {
		return report.BadInput("%s: %w", flag, err)
	}
	b.entries, b.volumes = append(b.entries, e), append(b.volumes, specs...)
	return nil
}

func (b *blueprint) addArchive() error {
	switch scheme, _, _ := strings.Cut(strings.ToLower(b.archive), "://"); {
	case b.archive == "":
		return nil
	case scheme == "s3":
		return b.add("--archive", volumeEntry{"archive", b.archive, b.endpoint, tiers.S3})
	case scheme == "nfs":
		return b.add("--archive", volumeEntry{"archive", b.archive, b.endpoint, tiers.NAS})
	}
	return report.BadInput("--archive is neither s3://BUCKET/PREFIX nor nfs://HOST/EXPORT")
}

func (b *blueprint) checkExports() error {
	for _, v := range b.volumes {
		u, err := url.Parse(v.URL)
		if err != nil || !plainPath.MatchString(u.Path) {
			return report.BadInput(`--nvme %q: name a folder below /, in letters, digits, ".", "+", "-" and "_"`, b.nvme)
		}
		if !slices.Contains(b.exports, u.Path) {
			b.exports = append(b.exports, u.Path)
		}
	}
	return nil
}

func (b *blueprint) checkServer() error {
	if b.server == "" {
		b.server, _ = os.Hostname()
	}
	short, _, _ := strings.Cut(b.server, ".")
	if slices.ContainsFunc(b.volumes, func(v tiers.Spec) bool {
		return strings.EqualFold(v.Host, b.server) || strings.EqualFold(v.Host, short)
	}) {
		return report.BadInput("%s is one of --hosts, and its own NFS server has port 2049; run the mds on another machine, and name that in --server", b.server)
	}
	if addr, err := netip.ParseAddr(b.server); err == nil && addr.Is6() && addr.Zone() == "" {
		b.server = "[" + b.server + "]"
	} else if !plainHost.MatchString(b.server) {
		return report.BadInput("%q is not a host's name or address; give that of the mds in --server", b.server)
	}
	return nil
}

func (b *blueprint) checkNetworks() error {
	for i, text := range b.networks {
		network, err := netip.ParsePrefix(strings.TrimSpace(text))
		if addr, notOne := netip.ParseAddr(strings.TrimSpace(text)); notOne == nil && addr.Zone() == "" {
			network, err = netip.PrefixFrom(addr, addr.BitLen()), nil
		}
		if err != nil {
			return report.BadInput("--network %q is not a network; write one such as 10.0.0.0/24", text)
		}
		if network.Bits() == 0 {
			return report.BadInput("--network %s would make every machine root on the hosts' disks; name the cluster's own", network)
		}
		b.networks[i] = network.Masked().String()
	}
	return nil
}

const clusterConfig = `# Terrace's configuration. docs/configuration.md describes every key.

data: /var/lib/terrace          # metadata and tokens
objectives: objectives.yaml     # where files belong, and how safe they must be

nfs:
  listen: 0.0.0.0:2049
# api:
#   listen: 0.0.0.0:7049        # for movers on the hosts, and the dashboard; see docs/security.md for TLS

backup:                         # of the metadata
  to: %q
  schedule: "@hourly"
scrub:                          # verifies checksums
  schedule: "@weekly"

shares:
  - name: %s
    clients: [%s]
    # root_squash: false        # by default, root on a client is nobody

volumes:
`

// configuration returns terrace.yaml. The backups go to the last volume, which is the archive if there is one.
func (b *blueprint) configuration() []byte {
	quoted := make([]string, len(b.networks))
	for i, network := range b.networks {
		quoted[i] = strconv.Quote(network)
	}
	var text bytes.Buffer
	fmt.Fprintf(&text, clusterConfig, b.volumes[len(b.volumes)-1].Name, firstShare, strings.Join(quoted, ", "))
	for _, e := range b.entries {
		var name, endpoint string
		if e.Name != "" {
			name = "name: " + e.Name + ", "
		}
		if e.Endpoint != "" {
			endpoint = ", endpoint: " + strconv.Quote(e.Endpoint)
		}
		fmt.Fprintf(&text, "  - {%surl: %q%s, tier: %s}\n", name, e.URL, endpoint, e.Tier)
	}
	return text.Bytes()
}

// exportLine is a line of /etc/exports.
func (b *blueprint) exportLine(dir string) string {
	for _, network := range b.networks {
		dir += " " + network + "(" + doctor.ExportOptions + ")"
	}
	return dir
}

// hostCommands set a host up, now and for each later boot.
func (b *blueprint) hostCommands() (commands []string) {
	for _, dir := range b.exports {
		commands = append(commands, "echo "+doctor.Quote(b.exportLine(dir))+" >>/etc/exports")
	}
	source := b.server + ":/" + firstShare
	now, later := doctor.ReadAheadCommands(mountPoint)
	return append(commands,
		"exportfs -ra",
		"mkdir -p "+mountPoint,
		"mount -t nfs -o "+doctor.MountOptions+" "+doctor.Quote(source)+" "+mountPoint,
		now,
		"echo "+doctor.Quote(source+" "+mountPoint+" nfs "+doctor.MountOptions+",nofail 0 0")+" >>/etc/fstab",
		later,
	)
}

// notes says what else the cluster needs.
func (b *blueprint) notes() []string {
	last := b.volumes[len(b.volumes)-1]
	switch {
	case last.Tier == tiers.S3:
		return []string{"The mds takes the bucket's keys from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or from ~/.aws/credentials."}
	case last.Tier == tiers.NAS:
		return []string{"Export the archive in the same way: " + b.exportLine("EXPORT")}
	case last.Host == b.volumes[0].Host:
		return []string{"With one host and no --archive, no file can be safe."}
	}
	return nil
}
