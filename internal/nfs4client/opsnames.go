package nfs4client

import (
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/xdr"
)

// PutRootFH moves to the server's root.
func (c *Compound) PutRootFH() *Compound { return c.Raw(nfs4.OpPutRootFH, nil, nil) }

// PutFH moves to a file.
func (c *Compound) PutFH(h Handle) *Compound { return c.Raw(nfs4.OpPutFH, stringArg(string(h)), nil) }

// SaveFH remembers the current file.
func (c *Compound) SaveFH() *Compound { return c.Raw(nfs4.OpSaveFH, nil, nil) }

// RestoreFH goes back to the saved file.
func (c *Compound) RestoreFH() *Compound { return c.Raw(nfs4.OpRestoreFH, nil, nil) }

// GetFH yields the current file.
func (c *Compound) GetFH() *Handle { return typed(c, nfs4.OpGetFH, nil, readHandle) }

// Lookup moves down through some names, with one operation for each.
func (c *Compound) Lookup(names ...string) *Compound {
	for _, name := range names {
		c.Raw(nfs4.OpLookup, stringArg(name), nil)
	}
	return c
}

// LookupP moves to the parent.
func (c *Compound) LookupP() *Compound { return c.Raw(nfs4.OpLookupP, nil, nil) }

// Rights is the result of ACCESS.
type Rights struct{ Supported, Granted uint32 }

// Access asks which of some rights the caller has.
func (c *Compound) Access(asked uint32) *Rights {
	return typed(c, nfs4.OpAccess, func(w *xdr.Writer) { w.Uint32(asked) },
		func(r *xdr.Reader) Rights { return Rights{r.Uint32(), r.Uint32()} })
}

// ChangeInfo is a change attribute before and after an operation.
type ChangeInfo struct {
	Atomic        bool
	Before, After uint64
}

func readChange(r *xdr.Reader) ChangeInfo { return ChangeInfo{r.Bool(), r.Uint64(), r.Uint64()} }

// CreateArgs describe anything but a regular file.
type CreateArgs struct {
	Type   Type
	Name   string
	Target string // of a symlink
	Device uint64
	Attrs  NewAttrs
}

// Create makes a file in the current folder, and moves to it.
func (c *Compound) Create(a CreateArgs) *ChangeInfo {
	return typed(c, nfs4.OpCreate, func(w *xdr.Writer) {
		switch w.Uint32(uint32(a.Type)); a.Type {
		case Symlink:
			w.String(a.Target)
		case BlockDevice, CharDevice:
			w.Uint64(a.Device)
		}
		w.String(a.Name)
		a.Attrs.Write(w)
	}, func(r *xdr.Reader) ChangeInfo {
		change := readChange(r)
		nfs4.ReadBitmap(r)
		return change
	})
}

// Remove deletes a name from the current folder.
func (c *Compound) Remove(name string) *ChangeInfo {
	return typed(c, nfs4.OpRemove, stringArg(name), readChange)
}

// Rename moves a name from the saved folder to the current one, and yields the change to each.
func (c *Compound) Rename(from, to string) *[2]ChangeInfo {
	return typed(c, nfs4.OpRename, func(w *xdr.Writer) {
		w.String(from)
		w.String(to)
	}, func(r *xdr.Reader) [2]ChangeInfo { return [2]ChangeInfo{readChange(r), readChange(r)} })
}

// Link gives the saved file a name in the current folder.
func (c *Compound) Link(name string) *ChangeInfo {
	return typed(c, nfs4.OpLink, stringArg(name), readChange)
}

// ReadLink yields a symlink's target.
func (c *Compound) ReadLink() *string { return typed(c, nfs4.OpReadLink, nil, readString) }

// Entry is a name in a folder.
type Entry struct {
	Cookie uint64
	Name   string
	Attrs
}

// Page is part of a folder's listing.
type Page struct {
	Entries []Entry
	EOF     bool
}

// ReadDir lists the current folder from a cookie, in at most maxCount bytes.
func (c *Compound) ReadDir(cookie uint64, maxCount uint32, attrs ...nfs4.Attr) *Page {
	return typed(c, nfs4.OpReadDir, func(w *xdr.Writer) {
		w.Uint64(cookie)
		w.Uint64(0)
		words(w, maxCount, maxCount)
		nfs4.NewBitmap(attrs...).Write(w)
	}, func(r *xdr.Reader) (p Page) {
		r.Uint64()
		for r.Bool() {
			p.Entries = append(p.Entries, Entry{r.Uint64(), readString(r), readAttrs(r)})
		}
		p.EOF = r.Bool()
		return p
	})
}

// GetXattr yields an extended attribute.
func (c *Compound) GetXattr(name string) *string {
	return typed(c, nfs4.OpGetXattr, stringArg(name), readString)
}

// How SetXattr treats an attribute that exists, or does not.
const (
	XattrEither = iota
	XattrCreate
	XattrReplace
)

// SetXattr sets an extended attribute.
func (c *Compound) SetXattr(mode uint32, name, value string) *ChangeInfo {
	return typed(c, nfs4.OpSetXattr, func(w *xdr.Writer) {
		w.Uint32(mode)
		w.String(name)
		w.String(value)
	}, readChange)
}

// RemoveXattr removes an extended attribute.
func (c *Compound) RemoveXattr(name string) *ChangeInfo {
	return typed(c, nfs4.OpRemoveXattr, stringArg(name), readChange)
}

// XattrPage is part of a list of extended attributes.
type XattrPage struct {
	Cookie uint64
	Names  []string
	EOF    bool
}

// ListXattrs lists extended attributes from a cookie, in at most maxCount bytes.
func (c *Compound) ListXattrs(cookie uint64, maxCount uint32) *XattrPage {
	return typed(c, nfs4.OpListXattrs, func(w *xdr.Writer) {
		w.Uint64(cookie)
		w.Uint32(maxCount)
	}, func(r *xdr.Reader) XattrPage { return XattrPage{r.Uint64(), readList(r, readString), r.Bool()} })
}
