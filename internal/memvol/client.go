package memvol

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/terracefs/terrace/internal/tiers"
)

// The refusals that a client with a layout can meet, besides tiers.ErrUnreachable and tiers.ErrFull.
var (
	// ErrAccess means that the client is fenced, or has only a read layout.
	ErrAccess = errors.New("memvol: access denied")
	// ErrStale means that the object is gone, or is another volume's.
	ErrStale = errors.New("memvol: stale handle")
)

// asClient checks a credential against mode 0640. Root has no privilege, as no layout names it.
func (v *Volume) asClient(handle string, uid, gid uint32, write bool, fn func(*object) error) error {
	return v.reach(context.Background(), func() error {
		var id [8]byte
		copy(id[:], handle)
		switch o := v.objects[binary.BigEndian.Uint64(id[:])]; {
		case o == nil || o.handle != handle:
			return ErrStale
		case o.owner == 0, uid != o.owner && (write || gid != o.owner):
			return ErrAccess
		default:
			return fn(o)
		}
	})
}

// ClientRead reads as a client with a layout does. It returns less than len(p) only at the end.
func (v *Volume) ClientRead(handle string, uid, gid uint32, p []byte, offset int64) (n int, err error) {
	err = v.asClient(handle, uid, gid, false, func(o *object) error {
		data, err := o.slice(offset, int64(len(p)))
		n = copy(p, data)
		return err
	})
	return n, err
}

// ClientWrite writes as a client with a layout does, which moves the mtime.
func (v *Volume) ClientWrite(handle string, uid, gid uint32, p []byte, offset int64, sync bool) (verifier tiers.Verifier, err error) {
	err = v.asClient(handle, uid, gid, true, func(o *object) error {
		verifier = v.verifier
		return v.write(o, p, offset, sync)
	})
	return verifier, err
}

// ClientCommit makes an object's writes durable, as a client with a write layout does.
func (v *Volume) ClientCommit(handle string, uid, gid uint32) (verifier tiers.Verifier, err error) {
	err = v.asClient(handle, uid, gid, true, func(o *object) error {
		o.sync()
		verifier = v.verifier
		return nil
	})
	return verifier, err
}
