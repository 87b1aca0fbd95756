package dashboard_test

import (
	"fmt"
	"strings"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tree"
)

func thousandHosts(b browser) {
	var hosts []string
	for i := range 1000 {
		hosts = append(hosts, fmt.Sprintf("gpu%04d", i+1))
	}
	c := startCluster(b.t, hosts...)
	writer := c.mount("gpu0500", true)
	c.write(writer, "small", 4096)
	c.write(writer, "large", 2*mib)
	c.write(c.mount("gpu0640", true), "filling", 4*mib)
	c.disks["gpu0640"].SetCapacity(4*mib + 100<<10)
	c.disks["gpu0777"].SetDown(true)
	c.disks["gpu0912"].SetDown(true)
	c.read(c.mount("gpu0321", true), "large")
	// A gateway knows its callers by their addresses, and costs less than a mount for each.
	small, err := tree.Find(c.Namespace, "/ai/small")
	c.must(err)
	for _, host := range append(hosts, "gpu0888") {
		caller := c.NFS.Door().Proved(c.disks[host].Endpoint().Addresses[0].Addr(), namespace.Cred{})
		_, _, err := caller.Read(b.t.Context(), small.ID, make([]byte, 4096), 0)
		c.must(err)
	}

	b.open(c.url() + "#token=" + c.token(access.ReadOnly))
	b.shows("#up.bad", "1,000 of 1,002", "1,001 hosts")
	b.shows("#attention", "2 volumes are down", "gpu0777, gpu0912", "gpu0640 is nearly full")
	b.shows("#traffic tbody", "gpu0640", "gpu0321")
	b.wantSmall("1000-overview")

	b.follow("nav a", "Volumes")
	b.shows(".pager", "1–25 of 1,002")
	b.wantFirst("#volumes", "gpu0777", "gpu0912", "gpu0640")
	b.wantSmall("1000-volumes")
	b.follow(".pager a", "Next")
	b.shows(".pager", "26–50 of 1,002")
	b.focus("#search", "")
	b.press("GPU099")
	b.until(`document.querySelectorAll("#volumes tbody tr").length === 10 && document.activeElement.value === "GPU099"`)
	b.wantFirst("#volumes", "gpu0990")

	b.follow("nav a", "Traffic")
	b.shows(".pager", "1–15 of 1,000")
	b.wantFirst("#hosts", "gpu0640")
	b.wantSmall("1000-traffic")
	b.follow("#hosts a", "Most through the mds")
	b.shows("#hosts tbody tr:first-child", "gpu0888 – – 8.0 KiB")
	b.focus("#search", "")
	b.press("0999")
	b.until(`document.querySelectorAll("#hosts tbody tr").length === 1`)
	b.follow("#hosts a", "gpu0999")
	b.shows("#traffic", "Traffic of gpu0999", "Read 4.0 KiB")

	_, err = c.admin().Pause(b.t.Context(), "gpu[0001-0008]", "1h")
	c.must(err)
	_, err = c.admin().Drain(b.t.Context(), "gpu0009")
	c.must(err)
	_, err = c.admin().Lose(b.t.Context(), "gpu0500", true)
	c.must(err)
	b.follow("nav a", "Overview")
	b.shows("#state .bad", "Volume gpu0500 is lost")
	b.shows("#tier-nvme", "2 down, 1 lost")
	b.follow("#attention summary", "more")
	b.shows("#attention", "mds volume replace gpu0500", "8 volumes are paused", "gpu0006 and 2 more", "gpu0009 is draining")
	b.look("1000-trouble")
	b.follow("#attention a", "paused")
	b.shows("#volumes tbody", "paused until")
	b.wantCount("#volumes tbody tr", 8)
	b.goTo("files?path=/ai")
	b.shows("#entries tbody", "small 4.0 KiB lost", "filling 4.0 MiB at risk gpu0640")
}

// wantSmall fails if the page has anything for every host.
func (b browser) wantSmall(name string) {
	b.t.Helper()
	if n := eval[int](b, `document.querySelectorAll("main *").length`); n >= 1000 {
		b.t.Errorf("%s has %d elements", name, n)
	}
	b.look(name)
}

func (b browser) wantFirst(card string, names ...string) {
	b.t.Helper()
	if got := strings.Join(b.texts(card+" tbody td:first-child"), " "); !strings.HasPrefix(got, strings.Join(names, " ")) {
		b.t.Errorf("%s lists %s, want %q first", card, got, names)
	}
}
