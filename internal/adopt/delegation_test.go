package adopt_test

import (
	"os"
	"testing"

	"github.com/terracefs/terrace/internal/nfs4"
	nc "github.com/terracefs/terrace/internal/nfs4client"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/testenv"
)

func TestAChangeOutsideWaitsForDelegations(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.put("changed=1", "removed=2")
	w.scan()
	recalls := make(chan *nc.Compound, 100)
	session, err := nc.Connect(t.Context(), nc.Config{
		Addr: w.mds.NFSAddr.String(), Owner: "holder", Cred: rpc.Cred{Flavor: rpc.AuthSys, UID: uint32(os.Getuid())},
		Callbacks: nc.Callbacks{Recall: func(file nc.Handle, id nfs4.StateID) nfs4.Status {
			recalls <- nc.At(file).DelegReturn(id)
			return nfs4.OK
		}},
	})
	w.Must(err)
	defer session.Close()
	w.Must(session.Do(t.Context(), new(nc.Compound).ReclaimComplete()))
	for _, name := range []string{"changed", "removed"} {
		compound := new(nc.Compound).PutRootFH().Lookup("ai", "old")
		opened := compound.Open(nc.OpenArgs{Name: name, Owner: "owner", Access: nfs4.ShareRead})
		if w.Must(session.Do(t.Context(), compound)); opened.DelegationID == (nfs4.StateID{}) {
			t.Fatalf("%s came with no delegation", name)
		}
	}
	w.put("changed=one")
	w.Must(os.Remove(w.at("removed")))
	w.begin(report.AdoptRequest{})
	for _, untouched := range []func() bool{
		func() bool { return w.Inode("/ai/old/changed").Size == 1 },
		func() bool { return w.Inode("/ai/old/removed").Links == 1 },
	} {
		testenv.Eventually(t, "a recall", func() bool { return len(recalls) > 0 })
		if !untouched() {
			t.Error("a file was changed under its delegation")
		}
		w.Must(session.Do(t.Context(), <-recalls))
	}
	w.counted(w.scanned(), 0, 1, 1)
	w.mirrors()
}
