package fleet

import (
	"context"
	"errors"
	"slices"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/stored"
	"github.com/terracefs/terrace/internal/tree"
)

const openThere = "it is open for writing there"

// judge says why a file needs some volumes, or nothing if it does not.
type judge func(*namespace.Inode) string

// leaving is some volumes that files are to do without.
type leaving struct {
	f       *Fleet
	volumes map[namespace.VolumeID]bool
	lost    map[namespace.VolumeID]bool
}

func (f *Fleet) leaving(volumes []namespace.Volume) leaving {
	l := leaving{f, make(map[namespace.VolumeID]bool), make(map[namespace.VolumeID]bool)}
	for _, v := range volumes {
		l.volumes[v.ID], l.lost[v.ID] = true, v.Lost
	}
	return l
}

// goes reports whether a copy is good, and on one of the volumes.
func (l leaving) goes(c namespace.Copy) bool {
	return l.volumes[c.Volume] && !l.lost[c.Volume] && !c.Damaged
}

// stays reports whether a copy is good, and on another volume that is up.
func (l leaving) stays(c namespace.Copy) bool {
	m := l.f.member(c.Volume)
	return !l.volumes[c.Volume] && !c.Damaged && m != nil && m.Health().Up
}

// stranded judges whether any version of a file would be out of reach without the volumes.
func (l leaving) stranded(ino *namespace.Inode) string {
	for version := range ino.Versions() {
		switch {
		case !slices.ContainsFunc(version.Copies, l.goes) || slices.ContainsFunc(version.Copies, l.stays):
		case version == &ino.Contents && stored.Hollow(ino):
		case version != &ino.Contents:
			return "the only good copy of its last safe version is there"
		case ino.Intent != nil:
			return openThere
		default:
			return "it has no good copy on another volume that is up"
		}
	}
	return ""
}

// present judges whether any good copy of a file is on the volumes.
func (l leaving) present(ino *namespace.Inode) string {
	if why := l.stranded(ino); why != "" {
		return why
	}
	for version := range ino.Versions() {
		if slices.ContainsFunc(version.Copies, l.goes) {
			return "it has a copy there"
		}
	}
	return ""
}

// unshed judges a file after its needless copies have been dropped.
func (l leaving) unshed(ino *namespace.Inode) string {
	if why := l.stranded(ino); why != "" || l.present(ino) == "" {
		return why
	}
	return "its other copies could not be found; run `mds scrub` on it"
}

// dependent judges whether a file could not be used while all paused volumes are switched off.
func (l leaving) dependent(ino *namespace.Inode) string {
	remains := func(c namespace.Copy) bool { return l.stays(c) && !l.f.member(c.Volume).Health().Paused() }
	switch {
	case !slices.ContainsFunc(ino.Copies, l.goes) || slices.ContainsFunc(ino.Copies, remains) || stored.Hollow(ino):
		return ""
	case ino.Intent != nil:
		return openThere
	}
	return "it has no good copy on a volume that is up and not paused"
}

func ignoreDeleted(err error) error {
	if errors.Is(err, namespace.ErrStale) {
		return nil
	}
	return err
}

// EachFileOn calls fn, outside any transaction, once for each file that has a copy on any of the volumes.
// It passes over a record that cannot be decoded, which `mds check` reports.
func EachFileOn(ctx context.Context, ns *namespace.Namespace, volumes []namespace.Volume, fn func(namespace.Share, *namespace.Inode) error) error {
	shares, err := ns.Shares()
	seen := make(map[namespace.ID]bool)
	visit := func(share namespace.Share, id namespace.ID) error {
		if seen[id] {
			return nil
		}
		if len(volumes) > 1 {
			seen[id] = true
		}
		ino, err := ns.Inode(id)
		if errors.Is(err, namespace.ErrCorrupt) {
			return nil
		} else if err != nil {
			return ignoreDeleted(err)
		}
		return fn(share, ino)
	}
	for _, share := range shares {
		for i := 0; err == nil && i < len(volumes); i++ {
			list := func(v *namespace.View, after namespace.ID, limit int) []namespace.ID {
				return v.FilesOn(volumes[i].ID, after, limit)
			}
			err = ns.Each(share.ID, list, func(ids []namespace.ID) error {
				for _, id := range ids {
					if err := visit(share, id); err != nil {
						return err
					}
				}
				return ctx.Err()
			})
		}
	}
	return err
}

// file is one that needs some volumes.
type file struct {
	id   namespace.ID
	size int64
}

func (f *Fleet) find(ctx context.Context, volumes []namespace.Volume, why judge) (files []file, err error) {
	err = EachFileOn(ctx, f.ns, volumes, func(_ namespace.Share, ino *namespace.Inode) error {
		if why(ino) != "" {
			files = append(files, file{ino.ID, ino.Size})
		}
		return nil
	})
	return files, err
}

// describe counts files, and gives the reasons of the first few.
func (f *Fleet) describe(files []file, most int, reason func(ino *namespace.Inode, path string) string) report.Remainder {
	left := report.Remainder{Files: int64(len(files)), Examples: []report.Holdup{}}
	shares, _ := f.ns.Shares() // the counts will do
	for i, one := range files {
		if left.Bytes += one.size; i >= most {
			continue
		}
		at := slices.IndexFunc(shares, func(s namespace.Share) bool { return s.ID == one.id.Share() })
		if ino, err := f.ns.Inode(one.id); err == nil && at >= 0 {
			path := tree.Name(f.ns, shares[at], ino)
			if why := reason(ino, path); why != "" {
				left.Examples = append(left.Examples, report.Holdup{Path: path, Reason: why})
			}
		}
	}
	return left
}
