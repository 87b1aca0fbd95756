package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/policies"
	"github.com/terracefs/terrace/internal/tiers"
)

// load parses text, adding a share and a volume after it unless it has its own.
func load(text string) (*Config, error) {
	if !strings.Contains(text, "shares:") {
		text += "\nshares: {name: s}"
	}
	if !strings.Contains(text, "volumes:") {
		text += "\nvolumes: {url: disk, tier: nas}"
	}
	return parse("t.yaml", "/etc/terrace", []byte(text+"\ndata: state"))
}

func mustLoad(t *testing.T, text string) *Config {
	t.Helper()
	c, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefault(t *testing.T) {
	t.Setenv("HOME", "/home/u")
	for state, want := range map[string]string{"/xdg": "/xdg/terrace", "": "/home/u/.local/state/terrace"} {
		t.Setenv("XDG_STATE_HOME", state)
		c, err := Load("")
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprintln(c.TokenPath(), c.Volumes[0].URL, c.NFS, c.APIURL(), c.Mover, c.RepairAfter, c.DeleteAfter, c.Shares)
		want = want + "/admin.token " + want + "/volumes/local {127.0.0.1:2049 [] 30s {2000000000 2099999999} false} http://127.0.0.1:7049 " +
			"{true 8} 10m0s 2h0m0s [{data  [127.0.0.0/8 ::1/128] <nil> false true map[] 0 []}]\n"
		if got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}
}

func TestSamplesLoadWithAndWithoutTheirExamples(t *testing.T) {
	example := regexp.MustCompile(`(?m)^( +)# (- |  |\w+: )`)
	for volumes, replacement := range map[int]string{2: "$0", 12: "$1$2"} {
		dir := t.TempDir()
		for _, s := range Samples() {
			if err := os.WriteFile(filepath.Join(dir, s.Name), example.ReplaceAll(s.Data, []byte(replacement)), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		c, err := Load(filepath.Join(dir, "terrace.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		if len(c.Volumes) != volumes || c.Backup.Schedule == nil || c.Data != filepath.Join(dir, "state") {
			t.Errorf("got %+v", c)
		}
		data, err := os.ReadFile(c.Objectives)
		if err != nil {
			t.Fatal(err)
		}
		set, err := objectives.Parse(c.Objectives, data)
		if err != nil {
			t.Fatal(err)
		}
		if warnings, err := policies.Review(set, c.Volumes); err != nil || warnings != nil || set.Match("/data/f")[0].Durability != 6 {
			t.Errorf("objectives %v: %v, %v", set.Names(), warnings, err)
		}
	}
}

func TestVolumes(t *testing.T) {
	host, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	got := mustLoad(t, `volumes:
- {url: "nfs://GPU[01-02]/nvme/", tier: NVMe, labels: {rack: 01}, aliases: "gpu[01-02]-ib"}
- {url: "nfs://10.0.0.3/mnt/d[0-1]/t", host: gpu03, tier: nvme}
- {name: filer, url: "nfs://[fd00::1]:3049/a b?mountport=3050", tier: nas, durability: 7, addresses: 10.1.0.5}
- {url: ../scratch/, tier: nvme, capacity: 10 GiB}
- {url: "S3://bucket/", endpoint: s3.example.com/, region: eu, instance_credentials: yes}`).Volumes
	rack := map[string]string{"rack": "01"}
	want := []tiers.Spec{
		{Name: "gpu01", URL: "nfs://gpu01/nvme", Tier: tiers.NVMe, Host: "gpu01", Labels: rack, Aliases: []string{"gpu01-ib"}},
		{Name: "gpu02", URL: "nfs://gpu02/nvme", Tier: tiers.NVMe, Host: "gpu02", Labels: rack, Aliases: []string{"gpu02-ib"}},
		{Name: "gpu03-d0", URL: "nfs://10.0.0.3/mnt/d0/t", Tier: tiers.NVMe, Host: "gpu03"},
		{Name: "gpu03-d1", URL: "nfs://10.0.0.3/mnt/d1/t", Tier: tiers.NVMe, Host: "gpu03"},
		{Name: "filer", URL: "nfs://[fd00::1]:3049/a%20b?mountport=3050", Tier: tiers.NAS, Host: "fd00::1", Durability: 7, Addresses: []string{"10.1.0.5"}},
		{Name: "scratch", URL: "/etc/scratch", Tier: tiers.NVMe, Host: strings.ToLower(host), Capacity: 10 << 30},
		{Name: "bucket", URL: "s3://bucket", Tier: tiers.S3, Endpoint: "https://s3.example.com", Region: "eu", InstanceCredentials: true},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
	all := mustLoad(t, `volumes: {url: "nfs://gpu[0001-1000]/nvme[0-7]", tier: nvme}`).Volumes
	if len(all) != 8000 || all[9].Name != "gpu0002-nvme1" {
		t.Errorf("got %d volumes, the tenth %+v", len(all), all[9])
	}
}

func TestSettings(t *testing.T) {
	c := mustLoad(t, "delete_after: 0\nrepair_after: 1d\nmover: {enabled: off}\nbackup: {to: DISK}\nnfs: {owner_ids: 70000 - 79999, delegate_times: true}")
	if c.DeleteAfter != 0 || c.RepairAfter != 24*time.Hour || c.Mover.Enabled || c.Backup.To != "disk" ||
		c.Backup.Schedule.String() != "@hourly" || c.NFS.OwnerIDs != (IDRange{70000, 79999}) || !c.NFS.DelegateTimes {
		t.Errorf("got %+v", c)
	}
	for listen, want := range map[string]string{
		":80": "127.0.0.1:80", "0.0.0.0": "127.0.0.1:7049", "[::]:80": "127.0.0.1:80", "::1": "[::1]:7049", "mds:80": "mds:80",
	} {
		if got := mustLoad(t, "api: {listen: '"+listen+"'}").APIURL(); got != "http://"+want {
			t.Errorf("%s: got %s, want %s", listen, got, want)
		}
	}
}

func TestShares(t *testing.T) {
	shares := mustLoad(t, "shares: [{name: /a/}, {name: b, clients: [10.0.0.0/24, 'fd00::1'], root_squash: false}]").Shares
	a, b := shares[0], shares[1]
	if a.Name != "a" || fmt.Sprint(a.Clients) != "[127.0.0.0/8 ::1/128]" || a.RootSquash != nil {
		t.Errorf("by default: %+v", a)
	}
	if b.Name != "b" || fmt.Sprint(b.Clients) != "[10.0.0.0/24 fd00::1/128]" || b.RootSquash == nil || *b.RootSquash {
		t.Errorf("as written: %+v", b)
	}
}

func TestMistakes(t *testing.T) {
	const nas = "volumes:\n- {name: a, tier: nas, url: 'nfs://h/x/y'}\n- {tier: nas, "
	for text, want := range map[string]string{
		"nfs: {lisen: x}\nrepair_after: 5": "t.yaml:1: nfs.lisen: unknown key; did you mean \"listen\"?\nt.yaml:2: repair_after: \"5\" is not a duration",

		"store: mysql://u:SECRET@h":                               "t.yaml:1: store: expected postgres://",
		"failover: {hook: /bin/true}":                             "t.yaml:1: failover: a standby needs the metadata in PostgreSQL",
		"nfs: {listen: 2049}":                                     `write "127.0.0.1:2049" for this machine`,
		"nfs: {listen: '10.0.0.300:1'}":                           "not an address and a port",
		"nfs3: {listen: ':2049'}":                                 "t.yaml:1: nfs3.listen: nfs and nfs3 both listen on port 2049",
		"nfs3: {listen: ':2049'}\napi: {listen: ':1'}":            "t.yaml:1: nfs3.listen: nfs and nfs3 both",
		"nfs: {listen: ':7049'}":                                  "t.yaml:1: nfs.listen: nfs and api both",
		"api: {listen: ':2049'}":                                  "t.yaml:1: api.listen: nfs and api both listen on port 2049",
		"nfs: {lease: 1500ms}":                                    "whole seconds",
		"nfs: {owner_ids: 60000-70000}":                           "root or nobody",
		"nfs: {owner_ids: 9-1}":                                   "write FIRST-LAST",
		"mover: {enabled: ture}":                                  `did you mean "true"?`,
		"backup: {to: dsik}":                                      `t.yaml:1: backup.to: no volume is called "dsik"; did you mean "disk"?`,
		"backup: {schedule: '@daily'}":                            `t.yaml:1: backup: the key "to" is missing`,
		"scrub: {schedule: 0 0 30 2 *}":                           "t.yaml:1: scrub.schedule: \"0 0 30 2 *\" never comes",
		"shares: []":                                              "t.yaml:1: shares: is empty",
		"shares: [{name: a}, {name: a}]":                          `"a" is also the share on line 1`,
		"shares: {name: a/b}":                                     "not a valid name",
		"shares: {name: a, clients: []}":                          "shares.clients: is empty",
		"shares: {name: a, clients: gpu1}":                        "not an IP address or network",
		"shares: {name: a, quota: {files: 1.5}}":                  "not a number of files",
		"shares: {name: a, quota: {nvem: 1TB}}":                   `did you mean "nvme"?`,
		"shares: {name: a, quota: {}}":                            "shares.quota: is empty",
		"shares: {name: a, quota: 1TB}":                           "key: value",
		"shares: {name: a, volumes: writer}":                      "only for objectives",
		"shares: {name: a, volumes: rack=z}\n" + nas + "url: /b}": `"rack=z" selects no volume`,
		"volumes: {url: /a, tier: nvem}":                          `t.yaml:1: volumes.tier: "nvem" is not a tier; did you mean "nvme"?`,
		"volumes: {url: /a}":                                      `the key "tier" is missing`,
		nas + "url: /b, name: A}":                                 `t.yaml:3: volumes.name: the volume on line 2 is also called "a"`,
		nas + "url: /b, name: Writer}":                            "is a selector in objectives",
		nas + "url: /mnt/nvme}":                                   "is a selector in objectives",
		nas + "url: 'nfs://H:2049/x//y/'}":                        `is also the volume "a" on line 2`,
		nas + "url: 'nfs://h/x/y/z'}":                             `t.yaml:3: volumes.url: nfs://h/x/y/z is inside the volume "a"`,
		nas + "url: 'nfs://h/'}":                                  `contains the volume "a"`,
		nas + "url: 'nfs://h'}":                                   "names no export",
		nas + "url: 'h:/vol'}":                                    `"nfs://h/vol"`,
		nas + "url: 'nfs://h/b?vers=3'}":                          "options of an NFS URL",
		nas + "url: 'nfs://h:99999/b'}":                           "not a host",
		nas + "url: 's3://k:a/SECRET@b/'}":                        "holds credentials",
		nas + "url: 's3://bkt?key=SECRET'}":                       "takes no options",
		nas + "url: s3://bkt, endpoint: k:SECRET@h}":              "holds credentials",
		nas + "url: 'https://h/bkt'}":                             "in endpoint",
		nas + "url: /b, region: eu}":                              "volumes.region: applies only to s3://",
		nas + "url: /b, capacity: 500}":                           "write a unit",
		nas + "url: /b, read_speed: 2GB}":                         "write bytes per second",
		nas + "url: /b, availability: 99.9%}":                     "expected a count of nines",
		nas + "url: /b, high_water: 0.85}":                        "not a percentage",
		nas + "url: 'nfs://g[1-4]/b', name: g}":                   "one for each volume, 4 in all",
		nas + "url: 'nfs://g[1-9999]/b[1-9]'}":                    "limit of 16384 volumes",
		nas + "url: 'nfs://g/b', addresses: g-eth}":               "not an IP address",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q:\ngot  %v\nwant %s", text, err, want)
		}
	}
}
