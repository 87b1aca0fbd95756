package s3gateway

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/namespace"
)

// S3 has no folders: a prefix lasts as long as some key has it. So a folder that was made only to hold
// a key goes with its last entry. Any other stays, and shows as a marker while it is empty. A folder
// whose marker was PUT has a record, and always shows it.

// folderVerifier is the create verifier of a folder that the gateway made with an owner and a mode. Unlike
// a tag, that is stored with the folder's name, and is neither shown nor copied.
func folderVerifier(uid, gid, mode uint32) uint64 {
	return xxh3.HashString(fmt.Sprintf("s3 %d:%d %o", uid, gid, mode))
}

// vacant reports whether a folder is empty and as the gateway made it, so that nothing is lost with it.
func vacant(v *namespace.View, dir *namespace.Inode) bool {
	return dir.Verifier != 0 && empty(v, dir) && len(v.Xattrs(dir.ID)) == 0 && dir.Verifier == folderVerifier(dir.UID, dir.GID, dir.Mode)
}

// holdsSet reports whether a set that was deleted from a folder can be brought back, as long as the folder stays.
func holdsSet(v *namespace.View, dir namespace.ID) bool {
	return slices.ContainsFunc(v.Members(dir), func(m namespace.Member) bool { return !m.Deleted.IsZero() && !m.Discarded })
}

func empty(v *namespace.View, dir *namespace.Inode) bool {
	for range v.Entries(dir.ID, 0) {
		return false
	}
	return !dir.Unscanned
}

func hasMarker(v *namespace.View, dir *namespace.Inode) bool {
	_, unmarked := v.Xattr(dir.ID, recordTag)
	return dir.Parent != 0 && (unmarked == nil || empty(v, dir) && !vacant(v, dir))
}

func (b *bucket) descend(folders []string) (chain []*namespace.Inode, err error) {
	err = b.view(func(v *namespace.View) (err error) {
		chain, err = descend(v, b.cred, b.id, folders)
		return err
	})
	return chain, err
}

// inFolder calls fn with a folder, which it makes if need be, and again if a deletion prunes that first.
func (b *bucket) inFolder(folders []string, fn func(dir namespace.ID) error) error {
	for made := false; ; {
		chain, err := b.descend(folders)
		if err == nil {
			if err = fn(chain[len(chain)-1].ID); err == nil {
				return nil
			}
		} else if isNotFound(err) {
			made = true
			if err = b.makeFolder(chain[len(chain)-1], folders[len(chain)-1]); errors.Is(err, namespace.ErrExists) {
				err = nil
			}
		}
		if err == nil || errors.Is(err, namespace.ErrStale) {
			err = b.ctx.Err()
		}
		if err != nil {
			if made {
				b.prune(folders)
			}
			return err
		}
	}
}

func (b *bucket) makeFolder(parent *namespace.Inode, name string) error {
	ctx, cancel := b.step()
	defer cancel()
	gid, mode, inherited := b.cred.GID, 0o777&^b.umask, parent.Mode&syscall.S_ISGID
	if inherited != 0 {
		gid = parent.GID
	}
	_, err := b.user.Create(ctx, namespace.Place{Dir: parent.ID, Name: name}, namespace.NewFile{
		Type: namespace.Dir, Changes: namespace.Changes{Mode: &mode}, Verifier: folderVerifier(b.cred.UID, gid, mode|inherited),
	})
	return err
}

func (b *bucket) remove(dir namespace.ID, name string, folder bool) error {
	ctx, cancel := b.step()
	defer cancel()
	return b.user.Remove(ctx, namespace.Place{Dir: dir, Name: name}, folder)
}

// prune removes the vacant folders on a path. One that it cannot remove does no harm.
func (b *bucket) prune(folders []string) {
	chain, _ := b.descend(folders)
	for i := len(chain) - 1; i > 0; i-- {
		if !b.pruneOne(chain[i].ID, chain[i-1].ID, folders[i-1]) {
			return
		}
	}
}

func (b *bucket) pruneOne(id, parent namespace.ID, name string) (gone bool) {
	needless := func() (yes bool) {
		_ = b.view(func(v *namespace.View) error {
			dir, err := v.Child(parent, name)
			yes = err == nil && dir.ID == id && vacant(v, dir) && !holdsSet(v, id)
			return nil
		})
		return yes
	}
	if !needless() {
		return false
	}
	b.gateway.markers.Lock()
	defer b.gateway.markers.Unlock()
	return needless() && b.remove(parent, name, true) == nil
}

// mark makes a folder, and gives it a marker. Its tags stay, since objectives for all below may rest on them.
func (b *bucket) mark(n newObject) (o object, err error) {
	err = b.inFolder(n.path.folders, func(id namespace.ID) error {
		b.gateway.markers.RLock()
		defer b.gateway.markers.RUnlock()
		return b.alter(id, func(tx *namespace.Tx, dir *namespace.Inode) error {
			o = readObject(&tx.View, "", dir)
			old := &o
			if !hasMarker(&tx.View, dir) {
				old = nil
			}
			if err := n.condition.check(old); err != nil {
				return err
			}
			l := n.labels
			l.tags = o.readLabels(&tx.View).tags
			maps.Copy(l.tags, n.labels.tags)
			return o.label(tx, b.cred, l)
		})
	})
	return o, err
}

// unmark takes the marker and its metadata from a folder that is not empty.
func (b *bucket) unmark(id namespace.ID) error {
	return b.alter(id, func(tx *namespace.Tx, dir *namespace.Inode) error {
		for _, key := range append(readObject(&tx.View, "", dir).record.Metadata, recordTag) {
			if err := tx.RemoveXattr(b.cred, dir, key); err != nil && !errors.Is(err, namespace.ErrNoXattr) {
				return err
			}
		}
		return nil
	})
}

// delete removes an object or a marker. As in S3, it is no error if there is none.
func (b *bucket) delete(p path) error {
	var ino *namespace.Inode
	var parent namespace.ID
	var marked bool
	err := b.view(func(v *namespace.View) error {
		chain, err := descend(v, b.cred, b.id, p.folders)
		if err != nil {
			return err
		}
		if p.name == "" {
			ino, parent = chain[len(chain)-1], chain[len(chain)-2].ID
			marked = slices.Contains(v.Xattrs(ino.ID), recordTag)
		} else {
			parent = chain[len(chain)-1].ID
			ino, err = v.Lookup(b.cred, parent, p.name)
		}
		return err
	})
	switch {
	case err != nil:
	case p.name == "":
		if err = b.remove(parent, p.folders[len(p.folders)-1], true); errors.Is(err, namespace.ErrNotEmpty) {
			if err = nil; marked {
				err = b.unmark(ino.ID)
			}
		}
	case ino.Type == namespace.Regular:
		err = b.remove(parent, p.name, false)
	}
	if err != nil && !absent(err) {
		return err
	}
	b.prune(p.folders)
	return nil
}
