package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/terracefs/terrace/integration/internal/cluster"
	"github.com/terracefs/terrace/integration/internal/lab"
)

// transports lists a guest's RPC connections, each as its protocol and address: "rdma 10.77.0.31".
func transports(t *testing.T, g *lab.Guest) string {
	t.Helper()
	return g.Run(t, `for x in /sys/kernel/sunrpc/xprt-switches/*/xprt-*; do echo "${x##*-} $(cat $x/dstaddr)"; done`) + "\n"
}

// manyPaths has gpu2 read gpu1's files by RDMA at two addresses, of which one then goes away.
// Until now neither has had an RDMA device, so the same layouts were followed by TCP.
func (s *spine) manyPaths(t *testing.T) {
	const files = 16
	server, reader, data := s.gpu1.Guest, s.gpu2.Guest, extent{5, mib / 4}
	s.gpu1.write(t, "path0", data)
	server.Run(t, fmt.Sprintf("for i in {1..%d}; do dd if=/mnt/path0 of=/mnt/path$i bs=1M status=none; done", files))
	server.Run(t, `rdma link add rxe0 type rxe netdev eth0; echo "rdma 20049" >/proc/fs/nfsd/portlist`)
	reader.Run(t, "umount /mnt; rdma link add rxe0 type rxe netdev eth0")
	s.gpu2 = client{s.Mount(t, reader, "/mnt", "max_connect=2", "trunkdiscovery"), s.Lab}

	want := server.Run(t, fmt.Sprintf("for i in {1..%d}; do cat /mnt/path0; done | md5sum", files))
	var job *lab.Job
	lap := func() { job.Await(t, "all read", strings.Count(job.Output(t), "all read")+2) }
	s.bypassingMDS(t, s.gpu2, server, func() {
		job = reader.Start(t, "reader", fmt.Sprintf(`while :; do
			sum=$(for i in {1..%d}; do dd if=/mnt/path$i iflag=direct bs=256k status=none || exit; done | md5sum)
			test "$sum" = %s; echo all read; done`, files, lab.Quote(want)))
		lap()
	})
	open := transports(t, reader)
	for _, want := range []string{"rdma " + cluster.Paths[0], "rdma " + cluster.Paths[1], "tcp " + lab.Address, "tcp " + cluster.SecondAddress} {
		if !strings.Contains(open, want+"\n") {
			t.Errorf("the reader has no connection by %s:\n%s", want, open)
		}
	}
	if n := server.Run(t, "cat /proc/sys/sunrpc/svc_rdma/rdma_stat_write"); n == "0" {
		t.Error("knfsd has sent nothing by RDMA")
	}

	server.Run(t, "ip addr del "+cluster.Paths[0]+"/32 dev eth0")
	lap()
	s.bypassingMDS(t, s.gpu2, server, lap)
}
