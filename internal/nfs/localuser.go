package nfs

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/rpc"
)

// localUsers knows who is behind each loopback connection, which lets programs on the server's own
// machine use a secure share without a privileged port.
type localUsers struct {
	mu     sync.Mutex
	byConn map[*rpc.Conn]func() (namespace.Cred, bool)
}

// believe returns as much of a claimed identity as the socket's owner can back. Root backs any.
func (u *localUsers) believe(conn *rpc.Conn, claim namespace.Cred) (namespace.Cred, bool) {
	if !conn.Remote().Addr().IsLoopback() {
		return claim, false
	}
	owner, ok := u.lookup(conn)()
	if !ok || owner.UID == 0 {
		return claim, ok
	}
	foreign := func(gid uint32) bool { return !slices.Contains(owner.Groups, gid) }
	if claim.Groups = slices.DeleteFunc(slices.Clone(claim.Groups), foreign); foreign(claim.GID) {
		claim.GID = owner.GID
	}
	return claim, claim.UID == owner.UID
}

func (u *localUsers) lookup(conn *rpc.Conn) func() (namespace.Cred, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byConn == nil {
		u.byConn = make(map[*rpc.Conn]func() (namespace.Cred, bool))
	}
	if u.byConn[conn] == nil {
		u.byConn[conn] = sync.OnceValues(func() (namespace.Cred, bool) {
			uid, ok := socketOwner(conn.Remote(), conn.Local())
			return account(uid), ok
		})
		go func() {
			<-conn.Done()
			u.mu.Lock()
			defer u.mu.Unlock()
			delete(u.byConn, conn)
		}()
	}
	return u.byConn[conn]
}

// account returns a user with their groups. One that the machine does not know has none.
func account(uid uint32) namespace.Cred {
	cred := namespace.Cred{UID: uid, GID: nobody}
	known, err := user.LookupId(strconv.FormatUint(uint64(uid), 10))
	if err != nil {
		return cred
	}
	groups, _ := known.GroupIds()
	for _, group := range append(groups, known.Gid) {
		if gid, err := strconv.ParseUint(group, 10, 32); err == nil {
			cred.GID, cred.Groups = uint32(gid), append(cred.Groups, uint32(gid))
		}
	}
	return cred
}

// socketOwner finds the uid of the socket at one end of a connection within this machine.
func socketOwner(end, other netip.AddrPort) (uid uint32, ok bool) {
	// The tables skip lines while other sockets come and go.
	for try := 0; try < 8 && !ok; try++ {
		if end.Addr().Is4() {
			uid, ok = scanSockets("/proc/net/tcp", procAddress(end, false), procAddress(other, false))
		}
		if !ok {
			uid, ok = scanSockets("/proc/net/tcp6", procAddress(end, true), procAddress(other, true))
		}
	}
	return uid, ok
}

// procAddress spells an address as /proc/net does: in words of the machine's byte order.
func procAddress(a netip.AddrPort, v6 bool) string {
	ip := a.Addr().AsSlice()
	if v6 {
		wide := a.Addr().As16()
		ip = wide[:]
	}
	var s strings.Builder
	for word := range slices.Chunk(ip, 4) {
		fmt.Fprintf(&s, "%08X", binary.NativeEndian.Uint32(word))
	}
	return fmt.Sprintf("%s:%04X", &s, a.Port())
}

func scanSockets(table, local, remote string) (uint32, bool) {
	// A socket that has been closed shows as root's, so only an established one counts.
	const established, uidField = "01", 7
	f, err := os.Open(table)
	if err != nil {
		return 0, false
	}
	defer func() { _ = f.Close() }()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) > uidField && fields[1] == local && fields[2] == remote && fields[3] == established {
			uid, err := strconv.ParseUint(fields[uidField], 10, 32)
			return uint32(uid), err == nil
		}
	}
	return 0, false
}
