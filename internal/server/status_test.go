package server_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/tiers"
)

func TestStatusNamesAFailedAddress(t *testing.T) {
	c := newCluster(t, func(c *config.Config) { c.Volumes[0].Addresses = []string{"127.0.9.1", "127.0.9.2"} })
	name := c.config.Volumes[0].Name
	warningsWith := func(live ...netip.AddrPort) string {
		c.disks[name].SetEndpoint(tiers.Endpoint{Addresses: live, Routes: live})
		status, err := c.client.Status(t.Context())
		c.Must(err)
		return strings.Join(status.Warnings, "\n")
	}
	first, second := netip.MustParseAddrPort("127.0.9.1:2049"), netip.MustParseAddrPort("127.0.9.2:2049")
	if got := warningsWith(first); !strings.Contains(got, "volume "+name+" does not answer at 127.0.9.2,") {
		t.Errorf("with one address left: %s", got)
	}
	if got := warningsWith(first, second); strings.Contains(got, "does not answer") {
		t.Errorf("with both back: %s", got)
	}
}
