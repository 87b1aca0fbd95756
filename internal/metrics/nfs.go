package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/terracefs/terrace/internal/bypass"
	"github.com/terracefs/terrace/internal/nfs4"
)

var opNames = map[nfs4.Op]string{
	nfs4.OpAccess: "ACCESS", nfs4.OpClose: "CLOSE", nfs4.OpCommit: "COMMIT", nfs4.OpCreate: "CREATE",
	nfs4.OpDelegPurge: "DELEGPURGE", nfs4.OpDelegReturn: "DELEGRETURN", nfs4.OpGetAttr: "GETATTR", nfs4.OpGetFH: "GETFH",
	nfs4.OpLink: "LINK", nfs4.OpLock: "LOCK", nfs4.OpLockT: "LOCKT", nfs4.OpLockU: "LOCKU",
	nfs4.OpLookup: "LOOKUP", nfs4.OpLookupP: "LOOKUPP", nfs4.OpNVerify: "NVERIFY", nfs4.OpOpen: "OPEN",
	nfs4.OpOpenDowngrade: "OPEN_DOWNGRADE", nfs4.OpPutFH: "PUTFH", nfs4.OpPutPubFH: "PUTPUBFH", nfs4.OpPutRootFH: "PUTROOTFH",
	nfs4.OpRead: "READ", nfs4.OpReadDir: "READDIR", nfs4.OpReadLink: "READLINK", nfs4.OpRemove: "REMOVE",
	nfs4.OpRename: "RENAME", nfs4.OpRestoreFH: "RESTOREFH", nfs4.OpSaveFH: "SAVEFH", nfs4.OpSecInfo: "SECINFO",
	nfs4.OpSetAttr: "SETATTR", nfs4.OpVerify: "VERIFY", nfs4.OpWrite: "WRITE", nfs4.OpBackchannelCtl: "BACKCHANNEL_CTL",
	nfs4.OpBindConnToSession: "BIND_CONN_TO_SESSION", nfs4.OpExchangeID: "EXCHANGE_ID", nfs4.OpCreateSession: "CREATE_SESSION", nfs4.OpDestroySession: "DESTROY_SESSION",
	nfs4.OpFreeStateID: "FREE_STATEID", nfs4.OpGetDeviceInfo: "GETDEVICEINFO", nfs4.OpLayoutCommit: "LAYOUTCOMMIT", nfs4.OpLayoutGet: "LAYOUTGET",
	nfs4.OpLayoutReturn: "LAYOUTRETURN", nfs4.OpSecInfoNoName: "SECINFO_NO_NAME", nfs4.OpSequence: "SEQUENCE", nfs4.OpTestStateID: "TEST_STATEID",
	nfs4.OpDestroyClientID: "DESTROY_CLIENTID", nfs4.OpReclaimComplete: "RECLAIM_COMPLETE", nfs4.OpAllocate: "ALLOCATE", nfs4.OpCopy: "COPY",
	nfs4.OpDeallocate: "DEALLOCATE", nfs4.OpLayoutError: "LAYOUTERROR", nfs4.OpLayoutStats: "LAYOUTSTATS", nfs4.OpSeek: "SEEK",
	nfs4.OpGetXattr: "GETXATTR", nfs4.OpSetXattr: "SETXATTR", nfs4.OpListXattrs: "LISTXATTRS", nfs4.OpRemoveXattr: "REMOVEXATTR",
	bypass.OpLocate: "LOCATE",
}

// NFS counts and times the operations of an NFSv4 server.
type NFS struct {
	durations *prometheus.HistogramVec
	errors    *prometheus.CounterVec
	// An operation's series begin when it is first used.
	ops   map[nfs4.Op]func() prometheus.Observer
	other func() prometheus.Observer
}

func newNFS() *NFS {
	n := &NFS{
		durations: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "nfs_operation_duration_seconds", Help: "How long NFSv4 operations took in the mds.",
			Buckets: []float64{.0001, .0003, .001, .003, .01, .03, .1, .3, 1, 3},
		}, []string{"op"}),
		errors: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: prefix + "nfs_errors_total", Help: "NFSv4 operations that failed, by their status's number in RFC 8881.",
		}, []string{"status"}),
		ops: map[nfs4.Op]func() prometheus.Observer{},
	}
	series := func(name string) func() prometheus.Observer {
		return sync.OnceValue(func() prometheus.Observer { return n.durations.WithLabelValues(name) })
	}
	n.other = series("other")
	for op, name := range opNames {
		n.ops[op] = series(name)
	}
	for _, alarming := range []nfs4.Status{nfs4.ErrIO, nfs4.ErrNoSpc} {
		n.failures(uint32(alarming)) // increase() misses the first step of a series that does not start at 0
	}
	return n
}

func (n *NFS) failures(status uint32) prometheus.Counter {
	return n.errors.WithLabelValues(strconv.FormatUint(uint64(status), 10))
}

// Observe takes any number that a client has sent as op, and a status of the server's.
func (n *NFS) Observe(op, status uint32, took time.Duration) {
	series, known := n.ops[nfs4.Op(op)]
	if !known {
		series = n.other
	}
	series().Observe(took.Seconds())
	if status != uint32(nfs4.OK) {
		n.failures(status).Inc()
	}
}
