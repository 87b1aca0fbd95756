package cluster

import (
	"encoding/json"
	"testing"
)

// Ways is bytes by the way that they took.
type Ways struct {
	Local  int64 `json:"local"`
	Remote int64 `json:"remote"`
	MDS    int64 `json:"mds"`
}

// HostTraffic is what a host has read and written in the last hour.
type HostTraffic struct {
	Name    string `json:"name"`
	Read    Ways   `json:"read"`
	Written Ways   `json:"written"`
}

// Traffic asks the API about a host.
func (c *Cluster) Traffic(t testing.TB, host string) HostTraffic {
	t.Helper()
	var all struct {
		Hosts []HostTraffic `json:"hosts"`
	}
	if err := json.Unmarshal([]byte(c.Get(t, c.API()+"/v1/traffic?window=1h")), &all); err != nil {
		t.Fatal(err)
	}
	for _, h := range all.Hosts {
		if h.Name == host {
			return h
		}
	}
	return HostTraffic{}
}
