package bypass

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// maxIdle is how many connections a Borrower keeps to each lender.
const maxIdle = 16

// Borrower asks for descriptors. It keeps its connections, since making one costs more than asking.
// The zero value is ready for concurrent use.
type Borrower struct {
	mu     sync.Mutex
	idle   map[string][]link // by address
	closed bool
}

// link is a connection, and the user who listened for it.
type link struct {
	*net.UnixConn
	lender uint32
}

// Borrow asks for a descriptor. Anyone may listen at an abstract address, so it deals only with
// root, with this process's own user, and with the user that the mds has named.
func (b *Borrower) Borrow(ctx context.Context, address string, named uint32, req Request) (*os.File, error) {
	if conn := b.take(address); conn.UnixConn != nil {
		// After a failure, the lender has most likely hung up for lack of requests.
		if file, err := b.ask(ctx, address, conn, named, req); err == nil {
			return file, nil
		}
	}
	conn, err := dial(ctx, address)
	if err != nil {
		return nil, err
	}
	return b.ask(ctx, address, conn, named, req)
}

func dial(ctx context.Context, address string) (link, error) {
	nc, err := new(net.Dialer).DialContext(ctx, Network, address)
	if err != nil {
		return link{}, err
	}
	conn := nc.(*net.UnixConn)
	who, err := Peer(conn)
	if err != nil {
		return link{}, errors.Join(err, conn.Close())
	}
	return link{conn, who.UID}, nil
}

// ask keeps the connection only after a whole exchange, so no answer can meet a later request.
func (b *Borrower) ask(ctx context.Context, address string, conn link, named uint32, req Request) (file *os.File, err error) {
	if conn.lender != 0 && conn.lender != named && conn.lender != uint32(os.Geteuid()) {
		return nil, errors.Join(fmt.Errorf("%s belongs to uid %d, who is no mover", address, conn.lender), conn.Close())
	}
	_ = conn.SetDeadline(time.Now().Add(Timeout))
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if err = json.NewEncoder(conn).Encode(req); err == nil {
		file, err = receive(conn.UnixConn)
	}
	if !stop() || err != nil || !b.keep(address, conn) {
		_ = conn.Close()
	}
	return file, err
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

func (b *Borrower) take(address string) (conn link) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if conns := b.idle[address]; len(conns) > 0 {
		conn, b.idle[address] = conns[len(conns)-1], conns[:len(conns)-1]
	}
	return conn
}

func (b *Borrower) keep(address string, conn link) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || len(b.idle[address]) == maxIdle {
		return false
	}
	if b.idle == nil {
		b.idle = make(map[string][]link)
	}
	b.idle[address] = append(b.idle[address], conn)
	return true
}

// Close hangs up. Descriptors that have been borrowed stay open.
func (b *Borrower) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, conns := range b.idle {
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
	b.idle, b.closed = nil, true
}
