package integration

import (
	"testing"

	"github.com/terracefs/terrace/integration/internal/lab"
)

// housekeeping is what knfsd may serve besides file data: the mds and movers read volume markers.
const housekeeping = 64 << 10

// traffic is what a client and a data server counted during some work.
type traffic struct {
	mount lab.MountStats
	knfsd lab.KnfsdStats
}

func measure(t *testing.T, c client, server *lab.Guest, work func()) traffic {
	t.Helper()
	mount, knfsd := c.Stats(t), server.Knfsd(t)
	work()
	tr := traffic{c.Stats(t).Since(mount), server.Knfsd(t).Since(knfsd)}
	t.Logf("%s: pNFS reads %d, writes %d; RPCs READ %d, WRITE %d. %s's knfsd: %+v", c.Guest.Name,
		tr.mount.PNFSReads, tr.mount.PNFSWrites, tr.readRPCs(), tr.mount.Ops["WRITE"], server.Name, tr.knfsd)
	if !tr.mount.FlexFiles {
		t.Errorf("%s's mount does not use Flex Files", c.Guest.Name)
	}
	return tr
}

func (tr traffic) readRPCs() int64 { return tr.mount.Ops["READ"] + tr.mount.Ops["READ_PLUS"] }

func (tr traffic) wantLocalWrite(t *testing.T) {
	t.Helper()
	tr.wantNoRPCs(t)
	if tr.mount.PNFSWrites == 0 {
		t.Error("nothing was written by pNFS")
	}
}

func (tr traffic) wantLocalRead(t *testing.T) {
	t.Helper()
	tr.wantNoRPCs(t)
	if tr.mount.PNFSReads == 0 {
		t.Error("nothing was read by pNFS")
	}
}

func (tr traffic) wantNoRPCs(t *testing.T) {
	t.Helper()
	if reads, writes := tr.readRPCs(), tr.mount.Ops["WRITE"]; reads != 0 || writes != 0 {
		t.Errorf("the client sent %d READ and %d WRITE RPCs, want none", reads, writes)
	}
	if tr.knfsd.BytesRead+tr.knfsd.BytesWritten > housekeeping {
		t.Errorf("knfsd served file data: %+v", tr.knfsd)
	}
}

func (tr traffic) wantWriteToKnfsd(t *testing.T, size int64) {
	t.Helper()
	if tr.mount.PNFSWrites == 0 || tr.mount.Ops["WRITE"] == 0 || tr.knfsd.BytesWritten < size {
		t.Errorf("%d bytes did not go to knfsd by pNFS", size)
	}
}

func (tr traffic) wantReadFromKnfsd(t *testing.T, size int64) {
	t.Helper()
	if tr.mount.PNFSReads == 0 || tr.readRPCs() == 0 || tr.knfsd.BytesRead < size {
		t.Errorf("%d bytes did not come from knfsd by pNFS", size)
	}
}
