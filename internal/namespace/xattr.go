package namespace

import "bytes"

// Limits on a file's extended attributes. They are Linux's own.
const (
	maxXattrValue = 64 << 10
	maxXattrNames = 64 << 10 // all names together, each with "user." and a NUL
	xattrOverhead = len("user.") + 1
)

// XattrMode says whether SetXattr may create, replace or both.
type XattrMode uint8

// The modes, numbered as in RFC 8276.
const (
	XattrEither XattrMode = iota
	XattrCreate
	XattrReplace
)

// Xattr returns the value of an extended attribute, named without its "user.".
func (v *View) Xattr(id ID, name string) ([]byte, error) {
	value := v.r.Get(tXattrs, idKey(id).name(name))
	if value == nil {
		return nil, ErrNoXattr
	}
	return bytes.Clone(value[1:]), nil // past the byte that lets a value be empty
}

// Tag returns a file's extended attribute or, failing that, the one of the nearest folder above its
// first name. It is empty if there is none.
func (v *View) Tag(ino *Inode, name string) string {
	for depth := 0; ino != nil && depth < maxDepth; depth++ {
		if value, err := v.Xattr(ino.ID, name); err == nil {
			return string(value)
		}
		ino, _ = v.Inode(ino.Parent) // the root has none, and Paths reports a damaged one
	}
	return ""
}

// Xattrs lists a file's extended attributes, in order.
func (v *View) Xattrs(id ID) []string {
	var names []string
	prefix := idKey(id)
	for k := range v.r.Scan(tXattrs, prefix, nil) {
		names = append(names, string(k[len(prefix):]))
	}
	return names
}

// permitXattr applies the rules of xattr(7) for the user namespace.
func permitXattr(cred Cred, ino *Inode, name string) error {
	switch {
	case name == "":
		return ErrInvalid
	case len(name) > MaxName:
		return ErrNameTooLong
	case ino.Type != Regular && ino.Type != Dir, ino.Type == Dir && ino.Mode&modeSticky != 0 && !cred.owns(ino):
		return ErrNotOwner
	case !cred.May(ino, Write):
		return ErrAccess
	}
	return nil
}

// SetXattr sets an extended attribute. The caller saves ino.
func (tx *Tx) SetXattr(cred Cred, ino *Inode, name string, value []byte, mode XattrMode) error {
	if err := permitXattr(cred, ino, name); err != nil {
		return err
	}
	k := idKey(ino.ID).name(name)
	exists := tx.r.Get(tXattrs, k) != nil
	listSize := len(name) + xattrOverhead
	for _, other := range tx.Xattrs(ino.ID) {
		listSize += len(other) + xattrOverhead
	}
	switch {
	case exists && mode == XattrCreate:
		return ErrExists
	case !exists && mode == XattrReplace:
		return ErrNoXattr
	case len(value) > maxXattrValue, !exists && listSize > maxXattrNames:
		return ErrXattrTooBig
	}
	tx.w.Put(tXattrs, k, append([]byte{0}, value...))
	ino.Touch(tx.Now)
	ino.MakeDue(tx.Now)
	return nil
}

// RemoveXattr removes an extended attribute. The caller saves ino.
func (tx *Tx) RemoveXattr(cred Cred, ino *Inode, name string) error {
	if err := permitXattr(cred, ino, name); err != nil {
		return err
	}
	k := idKey(ino.ID).name(name)
	if tx.r.Get(tXattrs, k) == nil {
		return ErrNoXattr
	}
	tx.w.Delete(tXattrs, k)
	ino.Touch(tx.Now)
	ino.MakeDue(tx.Now)
	return nil
}
