package namespace

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// MaxName is the length of the longest name, in bytes.
const MaxName = 255

// Entry is a name in a folder.
type Entry struct {
	Name string
	File ID
	// Cookie is the entry's place in the folder's order, for as long as the entry exists.
	Cookie uint64
}

// checkName admits any bytes that a POSIX name may hold.
func checkName(name string) error {
	switch {
	case name == "":
		return ErrInvalid
	case len(name) > MaxName:
		return ErrNameTooLong
	case name == ".", name == "..", strings.ContainsAny(name, "/\x00"):
		return ErrBadName
	}
	return nil
}

func (v *View) entry(dir ID, name string) (Entry, bool) {
	value := v.r.Get(tNames, idKey(dir).name(name))
	d := decoder{buf: value, share: v.share}
	return Entry{Name: name, File: d.id(), Cookie: d.uint()}, value != nil
}

func (v *View) decodeEntry(cookie uint64, value []byte) Entry {
	d := decoder{buf: value, share: v.share}
	file := d.id()
	return Entry{Name: string(d.buf), File: file, Cookie: cookie}
}

// Entries yields a folder's entries that come after a cookie; zero is the start.
func (v *View) Entries(dir ID, after uint64) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for k, value := range v.r.Scan(tCookies, idKey(dir), append(idKey(dir).uint64(after), 0)) {
			if !yield(v.decodeEntry(uint64At(k, 8), value)) {
				return
			}
		}
	}
}

func (v *View) first(dir ID) (Entry, bool) {
	for e := range v.Entries(dir, 0) {
		return e, true
	}
	return Entry{}, false
}

func (v *View) empty(dir ID) bool {
	_, some := v.first(dir)
	return !some
}

// nameAt is empty if there is no such entry.
func (v *View) nameAt(l link) string {
	return v.decodeEntry(l.cookie, v.r.Get(tCookies, idKey(l.dir).uint64(l.cookie))).Name
}

// folder reads the folder in which a user wants to look up or change a name.
func (v *View) folder(cred Cred, id ID, name string, want Access) (*Inode, error) {
	dir := new(Inode)
	return dir, v.loadFolder(cred, id, name, want, dir)
}

func (v *View) loadFolder(cred Cred, id ID, name string, want Access, dir *Inode) error {
	switch err := v.load(id, dir); {
	case err != nil:
		return err
	case dir.Type != Dir:
		return ErrNotDir
	case !cred.May(dir, want):
		return ErrAccess
	}
	return checkName(name)
}

// Lookup finds a name in a folder.
func (v *View) Lookup(cred Cred, dir ID, name string) (*Inode, error) {
	if err := v.loadFolder(cred, dir, name, Execute, new(Inode)); err != nil {
		return nil, err
	}
	return v.Child(dir, name)
}

// Child is Lookup for a caller that has checked the folder already.
func (v *View) Child(dir ID, name string) (*Inode, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	e, ok := v.entry(dir, name)
	if !ok {
		return nil, cmp.Or(v.whole(dir), ErrNotFound)
	}
	return v.Inode(e.File)
}

// Resolve finds a slash-separated path below the share's root, as root and without following
// symlinks.
func (v *View) Resolve(path string) (*Inode, error) {
	ino, err := v.Inode(v.share.Root())
	for name := range strings.SplitSeq(path, "/") {
		if err == nil && name != "" {
			ino, err = v.Lookup(Cred{}, ino.ID, name)
		}
	}
	return ino, err
}

// link is where one of a file's names is.
type link struct {
	dir    ID
	cookie uint64
}

func (l link) key(file ID) key { return idKey(file).uint64(uint64(l.dir)).uint64(l.cookie) }

func (v *View) links(ino *Inode) iter.Seq[link] {
	return func(yield func(link) bool) {
		if ino.Parent == 0 || !yield(link{ino.Parent, ino.cookie}) || ino.Type == Dir || ino.Links == 1 {
			return
		}
		for k := range v.r.Scan(tLinks, idKey(ino.ID), nil) {
			if !yield(link{ID(uint64At(k, 8)), uint64At(k, 16)}) {
				return
			}
		}
	}
}

// Paths returns every path of a file below its share's root, each with a leading slash. The root's
// is empty, and an orphan has none. A file of a deleted set has the path that it had.
func (v *View) Paths(ino *Inode) ([]string, error) {
	if ino.ID == v.share.Root() {
		return []string{""}, nil
	}
	var paths []string
	for l := range v.links(ino) {
		path, err := v.path(l)
		if err != nil {
			return nil, fmt.Errorf("%w: the path of inode %#x: %w", ErrCorrupt, ino.ID, err)
		}
		if path != "" {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// maxDepth ends a climb to the root that damage has turned into a circle.
const maxDepth = 1 << 16

func (v *View) path(l link) (string, error) {
	var names []string
	for l.dir != 0 {
		name := v.nameAt(l)
		var dir Inode
		err := v.load(l.dir, &dir)
		if err == nil && dir.holdsDeleted() {
			if err = v.load(dir.successor, &dir); errors.Is(err, ErrStale) {
				return "", nil
			}
		}
		if err != nil || name == "" || len(names) == maxDepth {
			return "", errors.New("it does not lead to the root")
		}
		names = append(names, name)
		l = link{dir.Parent, dir.cookie}
	}
	slices.Reverse(names)
	return "/" + strings.Join(names, "/"), nil
}

// attach gives a file a name. The caller saves both inodes.
func (tx *Tx) attach(dir, ino *Inode, name string, cookie uint64) {
	tx.enter(dir, ino, name, cookie)
	tx.stir(dir.ID, ino.ID)
}

// enter is attach that tells no set of the change.
func (tx *Tx) enter(dir, ino *Inode, name string, cookie uint64) {
	var byName, byCookie encoder
	byName.uint(ino.ID.Serial())
	byName.uint(cookie)
	byCookie.uint(ino.ID.Serial())
	tx.w.Put(tNames, idKey(dir.ID).name(name), byName)
	tx.w.Put(tCookies, idKey(dir.ID).uint64(cookie), append(byCookie, name...))

	if ino.Parent == 0 {
		ino.Parent, ino.cookie = dir.ID, cookie
	} else {
		tx.w.Put(tLinks, link{dir.ID, cookie}.key(ino.ID), present)
	}
	ino.Links++
	if ino.Type == Dir {
		dir.Links++
	}
	dir.Modify(tx.Now)
}

// detach takes a name from a file. The caller saves both inodes.
func (tx *Tx) detach(dir, ino *Inode, e Entry) {
	tx.w.Delete(tNames, idKey(dir.ID).name(e.Name))
	tx.w.Delete(tCookies, idKey(dir.ID).uint64(e.Cookie))

	gone := link{dir.ID, e.Cookie}
	if gone == (link{ino.Parent, ino.cookie}) {
		var next link // a further name moves into the inode
		for l := range tx.links(ino) {
			if l != gone {
				next = l
				break
			}
		}
		ino.Parent, ino.cookie, gone = next.dir, next.cookie, next
	}
	tx.mark(tLinks, gone.key(ino.ID), gone.dir != 0, false)
	ino.Links--
	if ino.Type == Dir {
		dir.Links--
	}
	dir.Modify(tx.Now)
	ino.Touch(tx.Now)
	tx.stir(dir.ID, ino.ID)
}
