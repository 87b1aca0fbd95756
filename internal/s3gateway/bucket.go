package s3gateway

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/door"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/nfs4"
)

// patience is how long one step of a call may wait for a recall, a volume or the grace period. It is
// below the minute after which the AWS CLI gives up.
const patience = 45 * time.Second

// bucket is a share as one request may use it.
type bucket struct {
	ctx      context.Context
	gateway  *Gateway
	user     door.User
	cred     namespace.Cred
	umask    uint32
	id       namespace.ShareID
	name     string
	readOnly bool
}

// view runs fn again once an adopted folder that it needs has been scanned.
func (b *bucket) view(fn func(*namespace.View) error) error {
	ctx, cancel := b.step()
	defer cancel()
	return b.gateway.ns.Scanned(ctx, func() error { return b.gateway.ns.View(b.id, fn) })
}

// step returns the context for one call at the door.
func (b *bucket) step() (context.Context, context.CancelFunc) {
	return context.WithTimeout(b.ctx, patience)
}

func (b *bucket) alter(id namespace.ID, change func(*namespace.Tx, *namespace.Inode) error) error {
	ctx, cancel := b.step()
	defer cancel()
	return b.user.Alter(ctx, id, change)
}

// freshen brings a listed file up to date with the writes that the mds has not seen.
func (b *bucket) freshen(ctx context.Context, o object) object {
	if b.user.Lags(o.Inode) {
		// A file that is gone, or whose writer does not answer, is listed as it is on record.
		if ino, err := b.user.Stat(ctx, o.ID); err == nil {
			o.Inode = ino
		}
	}
	return o
}

// withObject calls fn with the file or the marker that a path names, and again if that is replaced
// before fn gets hold of it.
func (b *bucket) withObject(p path, fn func(*namespace.Inode) error) error {
	for {
		var ino *namespace.Inode
		err := b.view(func(v *namespace.View) (err error) {
			ino, err = p.find(v, b.cred, b.id)
			switch {
			case absent(err):
				return errNoSuchKey
			case err == nil && !b.cred.May(ino, namespace.Read):
				return namespace.ErrAccess
			case err == nil && ino.Type == namespace.Dir && !hasMarker(v, ino):
				return cmp.Or(ino.Whole(), errNoSuchKey)
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := fn(ino); !errors.Is(err, namespace.ErrStale) {
			return err
		}
		if err := b.ctx.Err(); err != nil {
			return err
		}
	}
}

// relabel lets change edit an object's labels, and returns the object as it then is.
func (b *bucket) relabel(p path, change func(object, *labels) error) (o object, err error) {
	err = b.withObject(p, func(ino *namespace.Inode) error {
		ctx, cancel := b.step()
		defer cancel()
		b.freshen(ctx, object{Inode: ino})
		return b.alter(ino.ID, func(tx *namespace.Tx, ino *namespace.Inode) error {
			o = readObject(&tx.View, "", ino)
			l := o.readLabels(&tx.View)
			if err := change(o, &l); err != nil {
				return err
			}
			return o.label(tx, b.cred, l)
		})
	})
	return o, err
}

func (r *request) enter(name string) (*bucket, error) {
	share, cred, err := r.user.Enter(name)
	if elsewhere, ok := errors.AsType[*door.Elsewhere](err); ok {
		return nil, r.gateway.misdirect(elsewhere)
	} else if errors.Is(err, nfs4.ErrAccess) {
		return nil, accessDenied.because("the share's clients do not include this address")
	} else if err != nil {
		return nil, errNoSuchBucket
	}
	return &bucket{
		ctx: r.Context(), gateway: r.gateway, user: r.user, cred: cred, umask: r.account.Umask,
		id: share.ID, name: share.Name, readOnly: share.ReadOnly,
	}, nil
}

func (r *request) listBuckets() error {
	type entry struct{ Name, CreationDate string }
	page := struct {
		XMLName           xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ ListAllMyBucketsResult"`
		Owner             *owner
		Buckets           struct{ Bucket []entry }
		ContinuationToken string `xml:",omitempty"`
	}{Owner: ownerOf(r.account.Cred.UID)}
	shares := slices.DeleteFunc(r.user.Shares(), func(s door.Share) bool {
		return !strings.HasPrefix(s.Name, r.query.Get("prefix")) || s.Name <= r.query.Get("continuation-token")
	})
	slices.SortFunc(shares, func(a, b door.Share) int { return strings.Compare(a.Name, b.Name) })
	limit, err := r.number("max-buckets", len(shares))
	if err != nil {
		return err
	}
	if limit > 0 && limit < len(shares) {
		shares, page.ContinuationToken = shares[:limit], shares[limit-1].Name
	}
	for _, share := range shares {
		root, err := r.gateway.ns.Inode(share.ID.Root())
		if err != nil {
			return err
		}
		page.Buckets.Bucket = append(page.Buckets.Bucket, entry{share.Name, xmlTime(root.Atime)})
	}
	return r.reply(page)
}

// headBucket names no region, so that a client keeps the one that it has.
func (r *request) headBucket() error { return nil }

func (r *request) createBucket() error { return bucketExists.because("the share exists") }

func (r *request) getBucketLocation() error {
	return r.reply(struct {
		XMLName xml.Name `xml:"http://s3.amazonaws.com/doc/2006-03-01/ LocationConstraint"`
	}{})
}
