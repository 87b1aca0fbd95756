package s3gateway

import (
	"errors"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
)

// viewBudget is how many names one view of the namespace may read, since a view pins old pages.
const viewBudget = 4096

// errPause ends a walk whose page is full, or whose view has been held for long enough.
var errPause = errors.New("the walk is to be continued")

// walk collects one page of a listing, in the order of the keys' bytes.
type walk struct {
	cred              namespace.Cred
	share             namespace.ShareID
	prefix, delimiter string
	// limit is the size of the page, and perView how many names a view may read.
	limit, perView int
	// after is the key that the walk has passed. It may be anything that a client sends.
	after string

	objects   []object
	prefixes  []string
	last      string // the last of either
	truncated bool

	view   *namespace.View
	budget int
	begun  bool
}

// named is a file and its name. That of a folder ends in a slash, which is where it sorts.
type named struct {
	name string
	*namespace.Inode
}

// step continues the walk in a view, and reports whether the page is finished.
func (w *walk) step(v *namespace.View) (done bool, err error) {
	base := w.prefix[:strings.LastIndexByte(w.prefix, '/')+1]
	p, err := parseKey(base)
	if base != "" && err != nil {
		return true, nil // no key starts so
	}
	chain, err := descend(v, w.cred, w.share, p.folders)
	switch {
	case absent(err):
		return true, nil
	case err != nil:
		return true, err
	case !w.mayList(chain[len(chain)-1]):
		return true, namespace.ErrAccess
	}
	w.view, w.budget = v, w.perView
	if group, ok := w.groupOf(w.after); ok && !w.begun {
		w.pass(group) // it was the end of the last page
	}
	w.begun = true
	if err = w.folder(chain[len(chain)-1], base, w.prefix[len(base):]); errors.Is(err, errPause) {
		return w.truncated, nil
	}
	return true, err
}

func (w *walk) mayList(dir *namespace.Inode) bool {
	return w.cred.May(dir, namespace.Read|namespace.Execute)
}

// groupOf returns the common prefix that stands for a key, if one does.
func (w *walk) groupOf(key string) (string, bool) {
	rest, ok := strings.CutPrefix(key, w.prefix)
	at := strings.Index(rest, w.delimiter)
	if !ok || w.delimiter == "" || at < 0 {
		return "", false
	}
	return key[:len(w.prefix)+at+len(w.delimiter)], true
}

// beyondNames sorts after any name.
var beyondNames = strings.Repeat("\xff", namespace.MaxName+1)

// pass moves the walk beyond all keys that start with a prefix.
func (w *walk) pass(prefix string) { w.after = max(w.after, prefix+beyondNames) }

// folder visits the keys that start with base+partial, where base is the key of dir.
func (w *walk) folder(dir *namespace.Inode, base, partial string) error {
	if err := dir.Whole(); err != nil {
		return err
	}
	if partial == "" && base > w.after && hasMarker(w.view, dir) {
		if err := w.add(base, dir); err != nil {
			return err
		}
	}
	for {
		from, within := strings.CutPrefix(w.after, base)
		if !within && w.after > base {
			return nil
		} else if !within {
			from = ""
		}
		groups := len(w.prefixes)
		err := w.inKeyOrder(dir.ID, partial, from, func(n named) (goOn bool, err error) {
			err = w.visit(base+n.name, n.Inode)
			// Seek past the other names of a new group. One that ends in a slash has no others.
			return len(w.prefixes) == groups || w.delimiter == "/", err
		})
		if err != nil || len(w.prefixes) == groups || w.delimiter == "/" {
			return err
		}
	}
}

// inKeyOrder calls fn with a folder's entries whose names start with partial, from the one that holds
// the key from. The namespace has a folder "a" before "a-1", but its keys, "a/...", come after: so a
// folder waits. Each that waits is the start of the next one's name, so they are few.
func (w *walk) inKeyOrder(dir namespace.ID, partial, from string, fn func(named) (bool, error)) error {
	if slash := strings.IndexByte(from, '/'); slash >= 0 {
		from = from[:slash+1]
	}
	waiting, err := w.waitingAt(dir, partial, from)
	if err != nil {
		return err
	}
	release := func(before string) (goOn bool, err error) {
		for goOn = true; goOn && err == nil && len(waiting) > 0 && waiting[len(waiting)-1].name < before; waiting = waiting[:len(waiting)-1] {
			goOn, err = fn(waiting[len(waiting)-1])
		}
		return goOn && err == nil, err
	}
	for e := range w.view.Names(dir, partial, from) {
		if goOn, err := release(e.Name); !goOn {
			return err
		}
		ino, err := w.view.Inode(e.File)
		if err != nil {
			return err
		}
		if ino.Type == namespace.Dir {
			waiting = append(waiting, named{e.Name + "/", ino})
		} else if goOn, err := fn(named{e.Name, ino}); !goOn || err != nil {
			return err
		}
	}
	_, err = release(beyondNames)
	return err
}

// waitingAt finds the folders whose names are below from, but whose keys are not.
func (w *walk) waitingAt(dir namespace.ID, partial, from string) (waiting []named, err error) {
	for i := 1; i < min(len(from), namespace.MaxName+1); i++ {
		if from[i] > '/' || !strings.HasPrefix(from[:i], partial) {
			continue
		}
		switch ino, err := w.view.Child(dir, from[:i]); {
		case absent(err), errors.Is(err, namespace.ErrBadName):
		case err != nil:
			return nil, err
		case ino.Type == namespace.Dir:
			waiting = append(waiting, named{from[:i] + "/", ino})
		}
	}
	return waiting, nil
}

func (w *walk) visit(key string, ino *namespace.Inode) (err error) {
	_, grouped := w.groupOf(key)
	switch isDir := ino.Type == namespace.Dir; {
	case isDir && w.after >= key+beyondNames, !isDir && w.after >= key:
		return nil // uncounted, so that each view moves the walk on
	case isDir && !grouped && w.mayList(ino):
		err = w.folder(ino, key, "")
	case isDir && grouped && !vacant(w.view, ino), ino.Type == namespace.Regular:
		err = w.add(key, ino)
	}
	if err != nil {
		return err
	}
	if ino.Type == namespace.Dir {
		w.pass(key)
	}
	w.after = max(w.after, key)
	if w.budget--; w.budget <= 0 {
		return errPause
	}
	return nil
}

// add puts a key on the page, or the common prefix that stands for it.
func (w *walk) add(key string, ino *namespace.Inode) error {
	if len(w.objects)+len(w.prefixes) == w.limit {
		w.truncated = true
		return errPause
	}
	if group, ok := w.groupOf(key); ok {
		w.prefixes, w.last = append(w.prefixes, group), group
		w.pass(group)
		return nil
	}
	o := object{key: key, Inode: ino}
	if w.cred.May(ino, namespace.Read) { // an MD5 would let short contents be guessed
		o = readObject(w.view, key, ino)
	}
	w.objects, w.last, w.after = append(w.objects, o), key, key
	return nil
}
