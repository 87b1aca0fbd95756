package nfs

import (
	"math"
	"strconv"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/xdr"
)

const (
	maxIO       = 1 << 20
	maxFileSize = math.MaxInt64 - maxIO
	// Inode numbers never run out, so without a quota df shows a round figure.
	totalFiles = 1 << 40
)

// subject is what attributes are taken from.
type subject struct {
	*namespace.Inode
	server     *Server
	minor      uint32
	statusFile          // zero unless it is one
	usage      *fsUsage // only if such an attribute is wanted
	readError  nfs4.Status
}

type fsUsage struct {
	tiers.Space
	files, maxFiles int64
}

type attrEncoder func(w *xdr.Writer, s *subject)

func word(v uint32) attrEncoder  { return func(w *xdr.Writer, _ *subject) { w.Uint32(v) } }
func hyper(v uint64) attrEncoder { return func(w *xdr.Writer, _ *subject) { w.Uint64(v) } }

var yes, no = word(1), word(0)

// attrEncoders has an entry for each attribute that can be read (RFC 8881, section 5).
var attrEncoders = [...]attrEncoder{
	nfs4.AttrSupportedAttrs: func(w *xdr.Writer, s *subject) { s.server.supported(s.minor).Write(w) },
	nfs4.AttrType:           func(w *xdr.Writer, s *subject) { w.Uint32(uint32(s.Type)) },
	nfs4.AttrFHExpireType:   word(0), // persistent
	nfs4.AttrChange:         func(w *xdr.Writer, s *subject) { w.Uint64(s.Change()) },
	nfs4.AttrSize:           func(w *xdr.Writer, s *subject) { w.Uint64(uint64(s.Size)) },
	nfs4.AttrLinkSupport:    yes,
	nfs4.AttrSymlinkSupport: yes,
	nfs4.AttrNamedAttr:      no,
	nfs4.AttrFSID: func(w *xdr.Writer, s *subject) {
		w.Uint64(uint64(s.server.cluster))
		w.Uint64(uint64(shareOf(s.ID)))
	},
	nfs4.AttrUniqueHandles:   yes,
	nfs4.AttrLeaseTime:       func(w *xdr.Writer, s *subject) { w.Uint32(max(uint32(s.server.opts.Lease.Seconds()), 1)) },
	nfs4.AttrRdAttrError:     func(w *xdr.Writer, s *subject) { w.Uint32(uint32(s.readError)) },
	nfs4.AttrACLSupport:      word(0),
	nfs4.AttrCanSetTime:      yes,
	nfs4.AttrCaseInsensitive: no,
	nfs4.AttrCasePreserving:  yes,
	nfs4.AttrChownRestricted: yes,
	nfs4.AttrFileHandle:      func(w *xdr.Writer, s *subject) { w.Opaque(s.server.handleWith(s.ID, s.statusFile)) },
	nfs4.AttrFileID:          func(w *xdr.Writer, s *subject) { w.Uint64(s.fileID()) },
	nfs4.AttrFilesAvail:      writeFilesFree,
	nfs4.AttrFilesFree:       writeFilesFree,
	nfs4.AttrFilesTotal:      func(w *xdr.Writer, s *subject) { w.Uint64(uint64(s.usage.maxFiles)) },
	nfs4.AttrFSLocations:     writeLocations,
	nfs4.AttrHomogeneous:     yes,
	nfs4.AttrMaxFileSize:     hyper(maxFileSize),
	nfs4.AttrMaxLink:         word(namespace.MaxLinks),
	nfs4.AttrMaxName:         word(namespace.MaxName),
	nfs4.AttrMaxRead:         hyper(maxIO),
	nfs4.AttrMaxWrite:        hyper(maxIO),
	nfs4.AttrMode:            func(w *xdr.Writer, s *subject) { w.Uint32(s.Mode) },
	nfs4.AttrNoTrunc:         yes,
	nfs4.AttrNumLinks:        func(w *xdr.Writer, s *subject) { w.Uint32(s.Links) },
	nfs4.AttrOwner:           func(w *xdr.Writer, s *subject) { writeID(w, s.UID) },
	nfs4.AttrOwnerGroup:      func(w *xdr.Writer, s *subject) { writeID(w, s.GID) },
	nfs4.AttrRawDev:          func(w *xdr.Writer, s *subject) { w.Uint64(s.Device) },
	nfs4.AttrSpaceAvail:      writeSpaceFree,
	nfs4.AttrSpaceFree:       writeSpaceFree,
	nfs4.AttrSpaceTotal:      func(w *xdr.Writer, s *subject) { w.Uint64(uint64(s.usage.Total)) },
	nfs4.AttrSpaceUsed:       func(w *xdr.Writer, s *subject) { w.Uint64((uint64(s.Size) + 4095) &^ 4095) },
	nfs4.AttrTimeAccess:      func(w *xdr.Writer, s *subject) { nfs4.WriteTime(w, s.Atime) },
	nfs4.AttrTimeDelta: func(w *xdr.Writer, _ *subject) {
		w.Uint64(0)
		w.Uint32(1) // nanosecond
	},
	nfs4.AttrTimeMetadata:    func(w *xdr.Writer, s *subject) { nfs4.WriteTime(w, s.Ctime) },
	nfs4.AttrTimeModify:      func(w *xdr.Writer, s *subject) { nfs4.WriteTime(w, s.Mtime) },
	nfs4.AttrMountedOnFileID: writeMountedOn,
	nfs4.AttrFSLayoutTypes: func(w *xdr.Writer, _ *subject) {
		w.Uint32(1)
		w.Uint32(nfs4.LayoutFlexFiles)
	},
	nfs4.AttrSuppAttrExclCreat: func(w *xdr.Writer, _ *subject) { settableAttrs.Write(w) },
	nfs4.AttrChangeAttrType:    word(changeUndefined),
	nfs4.AttrXattrSupport:      yes,
	nfs4.AttrOpenArguments:     writeOpenArguments,
}

// changeUndefined promises nothing of the change attribute (RFC 7862, section 12.2.3). It does only rise,
// but not with each write by layout. Told that it rises, Linux believes a size that such a write has overtaken.
const changeUndefined = 4

var (
	delegatedAttrs = nfs4.NewBitmap(nfs4.AttrTimeDelegAccess, nfs4.AttrTimeDelegModify)
	locationAttrs  = nfs4.NewBitmap(nfs4.AttrFSLocations)
	writeOnlyAttrs = nfs4.NewBitmap(nfs4.AttrTimeAccessSet, nfs4.AttrTimeModifySet).Or(delegatedAttrs)
	settableAttrs  = nfs4.NewBitmap(nfs4.AttrSize, nfs4.AttrMode, nfs4.AttrOwner, nfs4.AttrOwnerGroup,
		nfs4.AttrTimeAccessSet, nfs4.AttrTimeModifySet)
	usageAttrs = nfs4.NewBitmap(nfs4.AttrFilesAvail, nfs4.AttrFilesFree, nfs4.AttrFilesTotal,
		nfs4.AttrSpaceAvail, nfs4.AttrSpaceFree, nfs4.AttrSpaceTotal)
	// contentAttrs are those that a write changes.
	contentAttrs = nfs4.NewBitmap(nfs4.AttrChange, nfs4.AttrSize, nfs4.AttrSpaceUsed,
		nfs4.AttrTimeMetadata, nfs4.AttrTimeModify)

	// supportedAttrs is indexed by minor version.
	supportedAttrs [3]nfs4.Bitmap
)

func init() {
	all := []nfs4.Attr{nfs4.AttrTimeAccessSet, nfs4.AttrTimeModifySet}
	for a, encode := range attrEncoders {
		if encode != nil {
			all = append(all, nfs4.Attr(a))
		}
	}
	supportedAttrs[2] = nfs4.NewBitmap(all...)
	supportedAttrs[1] = supportedAttrs[2].Without(
		nfs4.NewBitmap(nfs4.AttrChangeAttrType, nfs4.AttrXattrSupport, nfs4.AttrOpenArguments))
}

// gettable is the attributes that GETATTR gives.
func (s *Server) gettable(minor uint32) nfs4.Bitmap {
	if len(s.opts.Addresses)+len(s.referrals) == 0 {
		return supportedAttrs[minor].Without(locationAttrs)
	}
	return supportedAttrs[minor]
}

func (s *Server) supported(minor uint32) nfs4.Bitmap {
	if minor > 1 && s.opts.DelegateTimes {
		return s.gettable(minor).Or(delegatedAttrs)
	}
	return s.gettable(minor)
}

// writeID spells a uid or gid in decimal, which Linux takes without an id mapper.
func writeID(w *xdr.Writer, id uint32) {
	var digits [10]byte
	w.Opaque(strconv.AppendUint(digits[:0], uint64(id), 10))
}

func writeFilesFree(w *xdr.Writer, s *subject) {
	w.Uint64(uint64(max(s.usage.maxFiles-s.usage.files, 0)))
}
func writeSpaceFree(w *xdr.Writer, s *subject) { w.Uint64(uint64(s.usage.Free)) }

func (s *subject) fileID() uint64 {
	if s.word != 0 {
		return s.ID.Serial() | statusFileID
	}
	return s.ID.Serial()
}

func writeMountedOn(w *xdr.Writer, s *subject) {
	if share := shareOf(s.ID); s.ID == share.Root() {
		w.Uint64(shareCookie(share))
	} else {
		w.Uint64(s.fileID())
	}
}

// writeOpenArguments lists what OPEN supports (RFC 9754, section 3), each as a set of values.
func writeOpenArguments(w *xdr.Writer, s *subject) {
	wants := []nfs4.Attr{3, 4, 5, 21} // any delegation, none, cancel, a delegation in place of the open
	if s.server.opts.DelegateTimes {
		wants = append(wants, 20)
	}
	for _, values := range [][]nfs4.Attr{
		{1, 2, 3},    // access: read, write, both
		{0, 1, 2, 3}, // deny: none, and the same
		wants,
		{nfs4.ClaimNull, nfs4.ClaimPrevious, nfs4.ClaimDelegateCur, nfs4.ClaimFH, nfs4.ClaimDelegCurFH},
		{nfs4.CreateUnchecked, nfs4.CreateGuarded, nfs4.CreateExclusive, nfs4.CreateExclusive41},
	} {
		nfs4.NewBitmap(values...).Write(w)
	}
}

// subjectFor prepares to encode the wanted attributes of files in the current share. It returns
// those that will be encoded.
func (c *compound) subjectFor(want nfs4.Bitmap) (*subject, nfs4.Bitmap, error) {
	if !want.And(writeOnlyAttrs).And(c.supported(c.minor)).Empty() {
		return nil, want, nfs4.ErrInval
	}
	s := &subject{server: c.Server, minor: c.minor, statusFile: c.current.statusFile}
	if want.And(usageAttrs).Empty() {
		return s, want.And(c.gettable(c.minor)), nil
	}
	var err error
	s.usage, err = c.usageOf(shareOf(c.current.id))
	return s, want.And(c.gettable(c.minor)), err
}

// usageOf returns what df shows of a share, or with zero of the folder above the shares.
func (s *Server) usageOf(id namespace.ShareID) (u *fsUsage, err error) {
	u = &fsUsage{maxFiles: totalFiles}
	share, limited := s.shares[id], false
	if share != nil && share.MaxFiles > 0 {
		u.maxFiles = share.MaxFiles
	}
	if share != nil && s.opts.Steward != nil {
		u.Total, u.Free, limited = s.opts.Steward.Space(id)
	}
	if limited {
		u.Free = max(u.Free, 0)
	} else if u.Space, err = s.data.Space(); err != nil {
		return nil, err
	}
	return u, s.ns.View(id, func(v *namespace.View) error {
		u.files = v.Usage(0).Files
		return nil
	})
}

// write encodes a fattr4.
func (s *subject) write(w *xdr.Writer, attrs nfs4.Bitmap) {
	attrs.Write(w)
	w.Nested(func() { s.writeValues(w, attrs) })
}

func (s *subject) writeValues(w *xdr.Writer, attrs nfs4.Bitmap) {
	for a := range attrs.All() {
		attrEncoders[a](w, s)
	}
}
