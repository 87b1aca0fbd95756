// Package bypass lets a direct client use a copy on its own host by a file descriptor.
//
// A mover listens on one abstract Unix socket for each volume on its host. A client that holds a
// layout sends a Request there. The mover adds who the kernel says is asking, has the mds check
// both, opens the object and passes the descriptor. The descriptor stands in for the data server
// under that layout, so the layout's recall and its fence apply to it.
//
// A pack needs no layout, since it never changes. OpLocate gives a ticket for it.
package bypass

import (
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
)

const (
	// OwnerPrefix begins the owner string of a client that can use layouts on folder volumes.
	OwnerPrefix = "terrace-client "
	// ReportEvery is how often such a client tells the mds how much it has read and written.
	ReportEvery = 10 * time.Second
	// Network is the kind of socket. A connection carries requests and answers by turns, until either end closes it.
	Network = "unixpacket"
	// MaxMessage bounds both.
	MaxMessage = 1024
	// Timeout bounds one exchange.
	Timeout = 5 * time.Second
)

// Request names a layout that the caller holds, or else has the Ticket of a pack.
type Request struct {
	ClientID uint64       `json:"client_id"`
	Handle   []byte       `json:"handle,omitempty"`
	Layout   nfs4.StateID `json:"layout"`
	Write    bool         `json:"write"`
	Ticket   []byte       `json:"ticket,omitempty"`
	// Share only tells the mover which mds to ask.
	Share string `json:"share,omitempty"`
}

// Caller is who the kernel says is at the other end of a socket.
type Caller struct {
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups"`
}

// Question is what a mover asks the mds.
type Question struct {
	Request Request `json:"request"`
	Caller  Caller  `json:"caller"`
	Volume  uint32  `json:"volume"`
}

// Verdict is the mds's answer: the object to open, or why not.
type Verdict struct {
	Object  uint64 `json:"object"`
	Refusal string `json:"refusal"`
}

// Address is where a volume's descriptors are to be had.
func Address(cluster string, volume uint32) string {
	return fmt.Sprintf("@terrace/%s/%d", cluster, volume)
}
