package nfs

import (
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// maxSkew is how far ahead a client's clock is taken to run.
const maxSkew = 5 * time.Minute

// clampTime judges a time that the holder of a delegation gives (RFC 9754, section 5). The RFC has
// only clocks in mind, but Linux also sends this way what a program has set with utimes(2). So a time
// in the past stands, as does one too far ahead to be a clock's.
func clampTime(given, stored time.Time) time.Time {
	now := time.Now().Round(0)
	if given.After(now) && given.Sub(now) < maxSkew && !given.Equal(stored) {
		return now
	}
	return given
}

// setDelegatedTimes takes the times that come just before a DELEGRETURN.
func (c *compound) setDelegatedTimes(ino *namespace.Inode, sid nfs4.StateID, attrs *newAttrs) error {
	if !attrs.set.Without(delegatedAttrs).Empty() {
		return nfs4.ErrInval
	}
	if err := c.state.CheckTimes(c.client, ino.ID, sid); err != nil {
		return err
	}
	// A write that is found later would date the file anew.
	ino, err := c.data.Refresh(ino.ID)
	if err != nil {
		return err
	}
	changes := namespace.Changes{Atime: ifChanged(attrs.Atime, ino.Atime), Mtime: ifChanged(attrs.Mtime, ino.Mtime)}
	if changes != (namespace.Changes{}) {
		err = c.data.SetAttr(c.cred(), ino.ID, changes)
	}
	attrs.set.Write(c.w)
	return err
}

func ifChanged(given *namespace.NewTime, stored time.Time) *namespace.NewTime {
	if given == nil || given.At.Equal(stored) {
		return nil
	}
	return &namespace.NewTime{At: clampTime(given.At, stored)}
}
