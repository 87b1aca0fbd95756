package nfs4client

import (
	"strconv"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/rpc"
	"github.com/terracefs/terrace/internal/xdr"
)

// Type is a kind of file: an nfs_ftype4. It is not namespace.Type, so that a client links no store.
type Type uint32

// The kinds of file.
const (
	Regular Type = iota + 1
	Dir
	BlockDevice
	CharDevice
	Symlink
	Socket
	FIFO
)

// Attrs are a file's attributes. Only those in Have were sent.
type Attrs struct {
	Have nfs4.Bitmap

	Type                  Type
	Change, FileID        uint64
	Size, SpaceUsed       int64
	Mode, Links, UID, GID uint32
	Device                uint64
	Atime, Mtime, Ctime   time.Time
	Handle                Handle

	Supported                         nfs4.Bitmap
	FSID                              [2]uint64
	Lease                             time.Duration
	SpaceAvail, SpaceFree, SpaceTotal int64
	Locations                         *Locations
	// Error is why a listing lacks the other attributes.
	Error nfs4.Status
	// Numbers holds every other attribute that is one number or boolean.
	Numbers map[nfs4.Attr]uint64
}

// StatAttrs are the attributes that stat(2) shows, with the change attribute and the handle.
var StatAttrs = []nfs4.Attr{
	nfs4.AttrType, nfs4.AttrChange, nfs4.AttrSize, nfs4.AttrFileHandle, nfs4.AttrFileID, nfs4.AttrMode, nfs4.AttrNumLinks,
	nfs4.AttrOwner, nfs4.AttrOwnerGroup, nfs4.AttrRawDev, nfs4.AttrSpaceUsed,
	nfs4.AttrTimeAccess, nfs4.AttrTimeMetadata, nfs4.AttrTimeModify,
}

func readAttrs(outer *xdr.Reader) Attrs {
	a := Attrs{Have: nfs4.ReadBitmap(outer)}
	r := xdr.NewReader(outer.Opaque(rpc.MaxRecord))
	for attr := range a.Have.All() {
		a.read(r, attr)
	}
	if r.Err() != nil || r.Len() > 0 {
		outer.Fail(xdr.ErrValue)
	}
	return a
}

func (a *Attrs) read(r *xdr.Reader, attr nfs4.Attr) {
	switch attr {
	case nfs4.AttrSupportedAttrs:
		a.Supported = nfs4.ReadBitmap(r)
	case nfs4.AttrType:
		a.Type = Type(r.Uint32())
	case nfs4.AttrChange:
		a.Change = r.Uint64()
	case nfs4.AttrSize:
		a.Size = int64(r.Uint64())
	case nfs4.AttrFSID:
		a.FSID = [2]uint64{r.Uint64(), r.Uint64()}
	case nfs4.AttrLeaseTime:
		a.Lease = time.Duration(r.Uint32()) * time.Second
	case nfs4.AttrRdAttrError:
		a.Error = nfs4.Status(r.Uint32())
	case nfs4.AttrFSLocations:
		a.Locations = readLocations(r)
	case nfs4.AttrFileHandle:
		a.Handle = readHandle(r)
	case nfs4.AttrFileID:
		a.FileID = r.Uint64()
	case nfs4.AttrMode:
		a.Mode = r.Uint32()
	case nfs4.AttrNumLinks:
		a.Links = r.Uint32()
	case nfs4.AttrOwner:
		a.UID = readOwner(r)
	case nfs4.AttrOwnerGroup:
		a.GID = readOwner(r)
	case nfs4.AttrRawDev:
		a.Device = r.Uint64()
	case nfs4.AttrSpaceAvail:
		a.SpaceAvail = int64(r.Uint64())
	case nfs4.AttrSpaceFree:
		a.SpaceFree = int64(r.Uint64())
	case nfs4.AttrSpaceTotal:
		a.SpaceTotal = int64(r.Uint64())
	case nfs4.AttrSpaceUsed:
		a.SpaceUsed = int64(r.Uint64())
	case nfs4.AttrTimeAccess:
		a.Atime = readTime(r)
	case nfs4.AttrTimeMetadata:
		a.Ctime = readTime(r)
	case nfs4.AttrTimeModify:
		a.Mtime = readTime(r)
	default:
		a.readOther(r, attr)
	}
}

func (a *Attrs) readOther(r *xdr.Reader, attr nfs4.Attr) {
	if a.Numbers == nil {
		a.Numbers = make(map[nfs4.Attr]uint64)
	}
	switch attr {
	case nfs4.AttrFHExpireType, nfs4.AttrLinkSupport, nfs4.AttrSymlinkSupport, nfs4.AttrNamedAttr, nfs4.AttrUniqueHandles,
		nfs4.AttrACLSupport, nfs4.AttrCanSetTime, nfs4.AttrCaseInsensitive, nfs4.AttrCasePreserving,
		nfs4.AttrChownRestricted, nfs4.AttrHomogeneous, nfs4.AttrMaxLink, nfs4.AttrMaxName, nfs4.AttrNoTrunc,
		nfs4.AttrChangeAttrType, nfs4.AttrXattrSupport:
		a.Numbers[attr] = uint64(r.Uint32())
	case nfs4.AttrFilesAvail, nfs4.AttrFilesFree, nfs4.AttrFilesTotal, nfs4.AttrMaxFileSize, nfs4.AttrMaxRead,
		nfs4.AttrMaxWrite, nfs4.AttrMountedOnFileID:
		a.Numbers[attr] = r.Uint64()
	case nfs4.AttrTimeDelta:
		a.Numbers[attr] = uint64(readTime(r).UnixNano())
	case nfs4.AttrFSLayoutTypes, nfs4.AttrSuppAttrExclCreat:
		nfs4.ReadBitmap(r)
	case nfs4.AttrOpenArguments:
		for range 5 {
			nfs4.ReadBitmap(r)
		}
	default: // nothing says how long it is
		r.Fail(xdr.ErrValue)
	}
}

// readOwner maps no names: as on Linux without idmapd, any but root's stands for nobody.
func readOwner(r *xdr.Reader) uint32 {
	const nobody = 65534
	owner := r.String(nfs4.MaxOpaque)
	if id, err := strconv.ParseUint(owner, 10, 32); err == nil {
		return uint32(id)
	}
	if name, _, _ := strings.Cut(owner, "@"); name == "root" {
		return 0
	}
	return nobody
}

func readID(r *xdr.Reader) uint32 {
	id, err := strconv.ParseUint(r.String(nfs4.MaxOpaque), 10, 32)
	if err != nil {
		r.Fail(xdr.ErrValue)
	}
	return uint32(id)
}

func readTime(r *xdr.Reader) time.Time {
	t, ok := nfs4.ReadTime(r)
	if !ok {
		r.Fail(xdr.ErrValue)
	}
	return t
}

// NewAttrs are attributes to set. A nil one is left alone, and a zero time means the server's.
type NewAttrs struct {
	Size           *int64
	Mode, UID, GID *uint32
	Atime, Mtime   *time.Time
}

// Write encodes a fattr4.
func (a NewAttrs) Write(w *xdr.Writer) {
	var set []nfs4.Attr
	var values xdr.Writer
	defer values.Release()
	has := func(attr nfs4.Attr, present bool) bool {
		if present {
			set = append(set, attr)
		}
		return present
	}
	if has(nfs4.AttrSize, a.Size != nil) {
		values.Uint64(uint64(*a.Size))
	}
	if has(nfs4.AttrMode, a.Mode != nil) {
		values.Uint32(*a.Mode)
	}
	if has(nfs4.AttrOwner, a.UID != nil) {
		values.String(strconv.FormatUint(uint64(*a.UID), 10))
	}
	if has(nfs4.AttrOwnerGroup, a.GID != nil) {
		values.String(strconv.FormatUint(uint64(*a.GID), 10))
	}
	if has(nfs4.AttrTimeAccessSet, a.Atime != nil) {
		writeNewTime(&values, *a.Atime)
	}
	if has(nfs4.AttrTimeModifySet, a.Mtime != nil) {
		writeNewTime(&values, *a.Mtime)
	}
	nfs4.NewBitmap(set...).Write(w)
	w.Opaque(values.Bytes())
}

func writeNewTime(w *xdr.Writer, t time.Time) {
	if w.Bool(!t.IsZero()); !t.IsZero() {
		nfs4.WriteTime(w, t)
	}
}

// GetAttr asks for some attributes, or with none for StatAttrs.
func (c *Compound) GetAttr(attrs ...nfs4.Attr) *Attrs {
	if len(attrs) == 0 {
		attrs = StatAttrs
	}
	return typed(c, nfs4.OpGetAttr, nfs4.NewBitmap(attrs...).Write, readAttrs)
}

// SetAttr sets attributes, and yields those that were set.
func (c *Compound) SetAttr(sid nfs4.StateID, attrs NewAttrs) *nfs4.Bitmap {
	return typed(c, nfs4.OpSetAttr, func(w *xdr.Writer) {
		sid.Write(w)
		attrs.Write(w)
	}, nfs4.ReadBitmap)
}

// Verify goes on only if the file has these attributes.
func (c *Compound) Verify(attrs NewAttrs) *Compound { return c.Raw(nfs4.OpVerify, attrs.Write, nil) }
