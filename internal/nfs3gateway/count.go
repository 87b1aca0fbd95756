package nfs3gateway

import (
	"encoding/binary"
	"strconv"

	"github.com/terracefs/terrace/internal/rpc"
)

var mountNames = [...]string{procMount: "MNT", procDump: "DUMP", procUnmount: "UMNT", procUnmountAll: "UMNTALL", procExport: "EXPORT"}

// describe names a call that has been answered, and its outcome, with words from a fixed list. The
// results are those of the reply, so that a call which was answered from memory counts as the first did.
func describe(req *rpc.Request, accepted rpc.Status, results []byte) (op, status string) {
	switch {
	case accepted != rpc.Success:
		return "other", "refused"
	case req.Procedure == procNull:
		return "NULL", "0"
	case req.Program == nfsProgram:
		op = procedures[req.Procedure].name
	case req.Procedure == procMount:
		op = mountNames[procMount]
	default: // the rest of MOUNT has no status
		return mountNames[req.Procedure], "0"
	}
	return op, strconv.FormatUint(uint64(binary.BigEndian.Uint32(results)), 10)
}
