package namespace

import "slices"

// Cred is the user on whose behalf an operation runs. The zero value is root.
type Cred struct {
	UID, GID uint32
	Groups   []uint32
}

// Access is a set of permissions, as in one digit of a mode.
type Access uint32

// The permissions.
const (
	Execute Access = 1 << iota
	Write
	Read
)

func (c Cred) root() bool              { return c.UID == 0 }
func (c Cred) inGroup(gid uint32) bool { return c.GID == gid || slices.Contains(c.Groups, gid) }
func (c Cred) owns(ino *Inode) bool    { return c.root() || c.UID == ino.UID }

// May reports whether the file's mode gives the user all of the permissions.
func (c Cred) May(ino *Inode, want Access) bool {
	mode := ino.Mode
	switch {
	case c.root():
		return want&Execute == 0 || ino.Type == Dir || mode&0o111 != 0
	case c.UID == ino.UID:
		mode >>= 6
	case c.inGroup(ino.GID):
		mode >>= 3
	}
	return Access(mode)&want == want
}

// mayUnlink applies the sticky bit: in such a folder, a name is its file's or folder's owner's.
func (c Cred) mayUnlink(dir, ino *Inode) bool {
	return dir.Mode&modeSticky == 0 || c.owns(dir) || c.owns(ino)
}

// privileges returns the mode bits that make a program run as its owner or group.
func (ino *Inode) privileges() uint32 {
	switch {
	case ino.Type == Dir:
		return 0
	case ino.Mode&modeGroupExec == 0:
		return ino.Mode & modeSetuid
	}
	return ino.Mode & (modeSetuid | modeSetgid)
}

// Privileged reports whether the file runs as its owner or group.
func (ino *Inode) Privileged() bool { return ino.privileges() != 0 }

// WriteDropsPrivileges reports whether a write by the user must clear setuid or setgid.
func (c Cred) WriteDropsPrivileges(ino *Inode) bool { return !c.root() && ino.Privileged() }

// DropPrivileges clears setuid and setgid, as a write or a change of owner does.
func (ino *Inode) DropPrivileges() { ino.Mode &^= ino.privileges() }
