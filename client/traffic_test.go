package client_test

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/client"
	"github.com/terracefs/terrace/internal/report"
)

func TestTheMDSHearsOfIOByLayout(t *testing.T) {
	cl := startCluster(t, ownVolume(folderVolume(t)))
	c, data := cl.dial(client.Options{}), seeded(8, 3<<20+1)
	must(t, c.WriteFile("f", data, 0o644))
	wantFile(t, c, "f", data)
	must(t, c.Close()) // with the read's layout still held

	got, err := cl.Traffic(time.Hour, "")
	must(t, err)
	local := report.Ways{Local: int64(len(data))}
	if len(got.Hosts) != 1 || got.Hosts[0].Name != "here" || got.Hosts[0].Written != local ||
		got.Hosts[0].Read.Local+got.Hosts[0].Read.MDS < local.Local || got.Hosts[0].Read.Local == 0 {
		t.Errorf("after %d bytes each way: %+v", len(data), got.Hosts)
	}
}
