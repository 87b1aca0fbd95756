package sets

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
)

// MaxPointer is the size of the largest file that can name a set.
const MaxPointer = 4096

// pointer is what one says, and since when.
type pointer struct {
	text  string
	since time.Time
}

// readPointers returns each pointer in a folder that the sets' objectives list. The error
// is for those that could not be read.
func (s *Surveyor) readPointers(ctx context.Context, dir *namespace.Inode, sets []*Set) (all map[string]pointer, failed error) {
	all = make(map[string]pointer)
	for _, set := range sets {
		for _, o := range set.judges {
			for _, m := range o.CompleteWhen {
				if _, read := all[m.Name]; m.Pointer && !read {
					p, err := s.readPointer(ctx, dir, m.Name)
					all[m.Name], failed = p, errors.Join(failed, err)
				}
			}
		}
	}
	return all, failed
}

func (s *Surveyor) readPointer(ctx context.Context, dir *namespace.Inode, name string) (pointer, error) {
	var ino *namespace.Inode
	err := s.Namespace.View(dir.ID.Share(), func(v *namespace.View) (err error) {
		ino, err = lookup(v, dir, name)
		return err
	})
	switch {
	case err != nil:
		return pointer{}, nil // there is none yet
	case ino.Type == namespace.Symlink:
		return pointer{ino.Target, ino.Ctime}, nil
	case ino.Type != namespace.Regular || ino.Intent != nil || ino.Size == 0 || ino.Size > MaxPointer || s.Lost(ino):
		return pointer{}, nil
	}
	text, err := s.Read(ctx, ino)
	return pointer{text, ino.Ctime}, err
}

// follow notes the pointers that name the set.
func (set *Set) follow(pointers map[string]pointer) {
	for name, p := range pointers {
		if names(p.text, path.Base(set.Path)) && !set.Pointed[name].Given.Equal(p.since) {
			if set.Pointed == nil {
				set.Pointed = make(map[string]mark)
			}
			set.Pointed[name] = mark{Given: p.since, Finished: earliest(set.Written, p.since)}
		}
	}
}

// names reports whether a pointer's text is a set's name, a path that ends in it, or its number.
func names(text, name string) bool {
	if text = strings.TrimSpace(text); text == "" {
		return false
	}
	number := name[len(strings.TrimRight(name, digits)):]
	return path.Base(text) == name || number != "" && strings.Trim(text, digits) == "" && compareNumbers(text, number) == 0
}

const digits = "0123456789"

func compareNumbers(a, b string) int {
	a, b = strings.TrimLeft(a, "0"), strings.TrimLeft(b, "0")
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// compareNames puts step-900 before step-1000.
func compareNames(a, b string) int {
	for a != "" && b != "" {
		restA, restB := strings.TrimLeft(a, digits), strings.TrimLeft(b, digits)
		order := compareNumbers(a[:len(a)-len(restA)], b[:len(b)-len(restB)])
		if restA == a || restB == b {
			order, restA, restB = cmp.Compare(a[0], b[0]), a[1:], b[1:]
		}
		if order != 0 {
			return order
		}
		a, b = restA, restB
	}
	return cmp.Compare(len(a), len(b))
}
