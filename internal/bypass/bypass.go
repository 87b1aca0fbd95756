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
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/terracefs/terrace/internal/nfs4"
)

const (
	// OwnerPrefix begins the owner string of a client that can use layouts on folder volumes.
	OwnerPrefix = "terrace-client "
	// Network is the kind of socket. Each connection carries one request and one answer.
	Network = "unixpacket"
	// MaxMessage bounds both.
	MaxMessage = 1024
	// Timeout bounds the exchange.
	Timeout = 5 * time.Second
)

// Request names a layout that the caller holds, or else has the Ticket of a pack.
type Request struct {
	ClientID uint64       `json:"client_id"`
	Handle   []byte       `json:"handle,omitempty"`
	Layout   nfs4.StateID `json:"layout"`
	Write    bool         `json:"write"`
	Ticket   []byte       `json:"ticket,omitempty"`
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

// Borrow asks for a descriptor. Anyone may listen at an abstract address, so it deals only with
// root, with this process's own user, and with the user that the layout names.
func Borrow(ctx context.Context, address string, named uint32, req Request) (*os.File, error) {
	nc, err := new(net.Dialer).DialContext(ctx, Network, address)
	if err != nil {
		return nil, err
	}
	conn := nc.(*net.UnixConn)
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(Timeout))
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	lender, err := Peer(conn)
	if err != nil {
		return nil, err
	}
	if lender.UID != 0 && lender.UID != named && lender.UID != uint32(os.Geteuid()) {
		return nil, fmt.Errorf("%s belongs to uid %d, who is no mover", address, lender.UID)
	}
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return nil, err
	}
	return receive(conn)
}

// receive takes a descriptor, or the reason why there is none.
func receive(conn *net.UnixConn) (*os.File, error) {
	text, control := make([]byte, MaxMessage), make([]byte, unix.CmsgSpace(4))
	n, controlLen, _, _, err := conn.ReadMsgUnix(text, control)
	if err != nil {
		return nil, err
	}
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "backing file"), nil
		}
	}
	return nil, errors.New(string(text[:n]))
}
