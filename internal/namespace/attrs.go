package namespace

import "time"

// Changes lists the attributes to set. The size is not among them: it belongs to the contents.
type Changes struct {
	Mode, UID, GID *uint32
	Atime, Mtime   *NewTime
}

// NewTime is a time to set: the server's own if Now, or else At.
type NewTime struct {
	Now bool
	At  time.Time
}

func (t *NewTime) explicit() bool { return t != nil && !t.Now }

func (t *NewTime) apply(to *time.Time, now time.Time) {
	switch {
	case t == nil:
	case t.Now:
		*to = now
	default:
		*to = t.At
	}
}

// Permit applies the rules of chmod(2), chown(2) and utimensat(2).
func (ch Changes) Permit(cred Cred, ino *Inode) error {
	owner := cred.owns(ino)
	switch {
	case ch.UID != nil && !cred.root() && (!owner || *ch.UID != ino.UID),
		ch.GID != nil && !cred.root() && (!owner || *ch.GID != ino.GID && !cred.inGroup(*ch.GID)),
		!owner && (ch.Mode != nil || ch.Atime.explicit() || ch.Mtime.explicit()):
		return ErrNotOwner
	case !owner && (ch.Atime != nil || ch.Mtime != nil) && !cred.May(ino, Write):
		return ErrAccess
	}
	return nil
}

// Apply sets the attributes, if the user may.
func (ch Changes) Apply(cred Cred, ino *Inode, now time.Time) error {
	if err := ch.Permit(cred, ino); err != nil || ch == (Changes{}) {
		return err
	}
	if ch.UID != nil {
		ino.UID = *ch.UID
		ino.DropPrivileges()
	}
	if ch.GID != nil {
		ino.GID = *ch.GID
		ino.DropPrivileges()
	}
	if ch.Mode != nil {
		ino.Mode = *ch.Mode & modeAll
		if !cred.root() && !cred.inGroup(ino.GID) {
			ino.Mode &^= modeSetgid
		}
	}
	ino.Touch(now)
	ch.Atime.apply(&ino.Atime, ino.Ctime)
	ch.Mtime.apply(&ino.Mtime, ino.Ctime)
	// Conditions see these. An open file becomes due when it is sealed.
	if ino.Type == Regular && ino.Intent == nil && len(ino.Copies) > 0 && (ch.UID != nil || ch.GID != nil || ch.Mtime != nil) {
		ino.MakeDue(now)
	}
	return nil
}
