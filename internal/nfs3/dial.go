package nfs3

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/terracefs/terrace/internal/rpc"
)

const dialTimeout = 4 * time.Second

func dial(ctx context.Context, to netip.AddrPort) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	nc, err := rpc.Dial(ctx, to.String())
	if err != nil {
		return nil, err
	}
	return &link{Conn: rpc.NewConn(nc, nil)}, nil
}

// Connect reaches the first of a server's addresses that works, and mounts nothing: it is for a
// caller who has been given handles, as by a layout.
func Connect(ctx context.Context, addresses []netip.AddrPort, readSize, writeSize int) (*Session, error) {
	if len(addresses) == 0 || readSize <= 0 || writeSize <= 0 {
		return nil, errors.New("a server needs an address, and sizes for reads and writes")
	}
	var failures []error
	for _, addr := range addresses {
		l, err := dial(ctx, addr)
		if err == nil {
			return &Session{Addresses: addresses, ReadSize: min(readSize, MaxIO), WriteSize: min(writeSize, MaxIO), small: l, bulk: l}, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// RefusesPort reports whether a call's failure is how a `secure` export answers an unreserved port.
func (s *Session) RefusesPort(err error) bool {
	refusal, _ := errors.AsType[*rpc.RefusedError](err)
	return s.small.Local().Port() > rpc.LastReserved && (errors.Is(err, ErrPerm) || refusal != nil && refusal.Denied)
}

// AnswersAnyPort reports whether the export is `insecure`, by asking for its root's attributes from an unreserved port.
func (s *Session) AnswersAnyPort(ctx context.Context) (bool, error) {
	nc, err := rpc.DialUnreserved(ctx, s.Addresses[0].String())
	if err != nil {
		return false, err
	}
	other := &Session{small: &link{Conn: rpc.NewConn(nc, nil)}}
	defer other.Close()
	if _, err = other.GetAttr(ctx, s.Root); IsRefusal(err) {
		return false, nil
	}
	return err == nil, err
}

// IsRefusal reports whether a server has turned the caller away.
func IsRefusal(err error) bool {
	refusal, _ := errors.AsType[*rpc.RefusedError](err)
	return errors.Is(err, ErrPerm) || errors.Is(err, ErrAccess) || refusal != nil && refusal.Denied
}
