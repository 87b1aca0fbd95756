package config

import (
	"reflect"
	"strings"
	"testing"
)

const plainlySpelled = `
store: postgres://db/terrace
objectives: goals/all.yaml
repair_after: 36h
delete_after: 30d
backup: {to: archive, schedule: "@every 36h"}
shares:
  - {name: ai, clients: [10.0.0.0/24], read_only: true, quota: {nvme: 10GiB, files: 50M}, volumes: [nvme]}
volumes:
  - {url: "nfs://gpu[1-2]/nvme", tier: nvme, capacity: 10GB, high_water: 85%, aliases: ["gpu[1-2]-ib"]}
  - {url: /srv/disk, tier: nas, durability: 6, bandwidth: 2GB/s}
  - {name: archive, url: "s3://bucket/prefix", endpoint: "https://s3.example.com"}
`

func TestOtherSpellingsMeanTheSame(t *testing.T) {
	want := mustLoad(t, plainlySpelled)
	for plain, others := range map[string][]string{
		"postgres://db/terrace":  {"postgres://db/terrace/"},
		"goals/all.yaml":         {"./goals//all.yaml", "/etc/terrace/goals/all.yaml"},
		"36h":                    {"1.5d", "1d12h", "36 Hours", `" 36h "`},
		"30d":                    {"720h", "30 days", "30D"},
		"to: archive":            {"to: Archive"},
		"name: ai":               {"name: /ai/"},
		"[10.0.0.0/24]":          {"10.0.0.0/24", "10.0.0.1/24"},
		"true":                   {"Yes", "on", "TRUE"},
		"nvme: 10GiB":            {"NVMe: 10 GiB", "nvme: 10240mib", "nvme: 10Gi"},
		"50M":                    {"50_000_000", "50 m"},
		"[nvme]":                 {"NVMe"},
		"nfs://gpu[1-2]/nvme":    {"NFS://GPU[1-2]/nvme/", "nfs://gpu[1,2]:/nvme"},
		"tier: nvme":             {"tier: NVMe"},
		"10GB":                   {"10 GB", "10g", "0.01TB", "10000000000"},
		"85%":                    {"85 %"},
		`["gpu[1-2]-ib"]`:        {`"gpu[1-2]-ib"`},
		"/srv/disk":              {"/srv/disk/", `"file:///srv/disk"`},
		"durability: 6":          {"durability: 6 Nines", "durability: 6.0"},
		"2GB/s":                  {"2 GB/sec", "2000MBps"},
		"s3://bucket/prefix":     {"S3://bucket/prefix/"},
		"https://s3.example.com": {"https://s3.example.com/", "s3.example.com"},
	} {
		for _, other := range others {
			got, err := load(strings.Replace(plainlySpelled, plain, other, 1))
			if err != nil || !strings.Contains(plainlySpelled, plain) || !reflect.DeepEqual(got, want) {
				t.Errorf("%q for %q gives %+v and %v", other, plain, got, err)
			}
		}
	}
	if _, err := load("shares: {name: ai, quota: {nvme: 1TB, NVMe: 2TB}}"); err == nil || !strings.Contains(err.Error(), "repeats the key") {
		t.Errorf("two quotas for one tier give %v", err)
	}
}
