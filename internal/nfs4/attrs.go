package nfs4

import (
	"iter"
	"math/bits"

	"github.com/terracefs/terrace/internal/xdr"
)

// Attr is an attribute's bit in a Bitmap.
type Attr uint32

// The attributes that Terrace supports.
const (
	AttrSupportedAttrs    Attr = 0
	AttrType              Attr = 1
	AttrFHExpireType      Attr = 2
	AttrChange            Attr = 3
	AttrSize              Attr = 4
	AttrLinkSupport       Attr = 5
	AttrSymlinkSupport    Attr = 6
	AttrNamedAttr         Attr = 7
	AttrFSID              Attr = 8
	AttrUniqueHandles     Attr = 9
	AttrLeaseTime         Attr = 10
	AttrRdAttrError       Attr = 11
	AttrACLSupport        Attr = 13
	AttrCanSetTime        Attr = 15
	AttrCaseInsensitive   Attr = 16
	AttrCasePreserving    Attr = 17
	AttrChownRestricted   Attr = 18
	AttrFileHandle        Attr = 19
	AttrFileID            Attr = 20
	AttrFilesAvail        Attr = 21
	AttrFilesFree         Attr = 22
	AttrFilesTotal        Attr = 23
	AttrFSLocations       Attr = 24
	AttrHomogeneous       Attr = 26
	AttrMaxFileSize       Attr = 27
	AttrMaxLink           Attr = 28
	AttrMaxName           Attr = 29
	AttrMaxRead           Attr = 30
	AttrMaxWrite          Attr = 31
	AttrMode              Attr = 33
	AttrNoTrunc           Attr = 34
	AttrNumLinks          Attr = 35
	AttrOwner             Attr = 36
	AttrOwnerGroup        Attr = 37
	AttrRawDev            Attr = 41
	AttrSpaceAvail        Attr = 42
	AttrSpaceFree         Attr = 43
	AttrSpaceTotal        Attr = 44
	AttrSpaceUsed         Attr = 45
	AttrTimeAccess        Attr = 47
	AttrTimeAccessSet     Attr = 48
	AttrTimeDelta         Attr = 51
	AttrTimeMetadata      Attr = 52
	AttrTimeModify        Attr = 53
	AttrTimeModifySet     Attr = 54
	AttrMountedOnFileID   Attr = 55
	AttrFSLayoutTypes     Attr = 62
	AttrSuppAttrExclCreat Attr = 75
	AttrChangeAttrType    Attr = 79
	AttrXattrSupport      Attr = 82
	AttrTimeDelegAccess   Attr = 84
	AttrTimeDelegModify   Attr = 85
	AttrOpenArguments     Attr = 86
)

// Bitmap is a set of attributes. Its last word stands for all the bits beyond the third word.
type Bitmap [4]uint32

// NewBitmap returns the set of some attributes.
func NewBitmap(attrs ...Attr) (b Bitmap) {
	for _, a := range attrs {
		b[a/32] |= 1 << (a % 32)
	}
	return b
}

// ReadBitmap decodes a bitmap4.
func ReadBitmap(r *xdr.Reader) (b Bitmap) {
	const maxWords = 16
	for i := range r.Count(maxWords) {
		b[min(i, len(b)-1)] |= r.Uint32()
	}
	return b
}

// Write encodes the set with no trailing zero words.
func (b Bitmap) Write(w *xdr.Writer) {
	n := len(b)
	for n > 0 && b[n-1] == 0 {
		n--
	}
	w.Uint32(uint32(n))
	for _, word := range b[:n] {
		w.Uint32(word)
	}
}

// Has reports whether an attribute is in the set.
func (b Bitmap) Has(a Attr) bool { return b[a/32]&(1<<(a%32)) != 0 }

// Empty reports whether the set has no attribute.
func (b Bitmap) Empty() bool { return b == Bitmap{} }

// And returns the attributes that are in both sets.
func (b Bitmap) And(o Bitmap) Bitmap { return b.Without(b.Without(o)) }

// Or returns the attributes that are in either set.
func (b Bitmap) Or(o Bitmap) Bitmap {
	for i := range b {
		b[i] |= o[i]
	}
	return b
}

// Without returns the attributes that are not in the other set.
func (b Bitmap) Without(o Bitmap) Bitmap {
	for i := range b {
		b[i] &^= o[i]
	}
	return b
}

// All yields the attributes in the order of their encoding.
func (b Bitmap) All() iter.Seq[Attr] {
	return func(yield func(Attr) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(Attr(32*i + bits.TrailingZeros32(word))) {
					return
				}
			}
		}
	}
}
