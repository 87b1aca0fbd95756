package tiers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/terracefs/terrace/internal/nfs3"
)

var sentinelTime = time.Unix(Sentinel, 0)

// find looks an object up by its id.
func (e *export) find(ctx context.Context, id uint64) (Object, error) {
	var h nfs3.Handle
	err := e.run(ctx, repeatable, func(m *mounted) error {
		return e.inDir(ctx, m, shardPath(id), false, func(dir nfs3.Handle) (err error) {
			h, err = m.Lookup(ctx, dir, objectName(id))
			return err
		})
	})
	if err != nil {
		return Object{}, fmt.Errorf("%s: %w", objectName(id), err)
	}
	return Object{ID: id, Handle: string(h)}, nil
}

// withHandle runs fn on an object, and returns it with the handle that worked. A handle that is
// missing or stale is looked up.
func (e *export) withHandle(ctx context.Context, obj Object, kind effect, fn func(*mounted, nfs3.Handle) error) (_ Object, err error) {
	try := func(m *mounted) error { return fn(m, nfs3.Handle(obj.Handle)) }
	if obj.Handle != "" {
		if err = e.run(ctx, kind, try); !isGone(err) {
			return obj, err
		}
	}
	if obj, err = e.find(ctx, obj.ID); err != nil {
		return obj, err
	}
	if err = e.run(ctx, kind, try); isGone(err) {
		if _, missing := e.find(ctx, obj.ID); missing != nil { // it was removed just now
			return obj, missing
		}
	}
	return obj, err
}

func infoOf(obj Object, attr nfs3.Attr) Info {
	return Info{Object: obj, Size: attr.Size, Mtime: attr.Mtime}
}

func (e *export) Stat(ctx context.Context, obj Object) (Info, error) {
	var attr nfs3.Attr
	obj, err := e.withHandle(ctx, obj, repeatable, func(m *mounted, h nfs3.Handle) (err error) {
		attr, err = m.GetAttr(ctx, h)
		return err
	})
	return infoOf(obj, attr), e.wrap(err)
}

func (e *export) create(ctx context.Context, id uint64, change nfs3.Change) (Object, nfs3.Attr, error) {
	var h nfs3.Handle
	var attr nfs3.Attr
	err := e.run(ctx, changing, func(m *mounted) error {
		return e.inDir(ctx, m, shardPath(id), true, func(dir nfs3.Handle) (err error) {
			h, attr, err = m.Create(ctx, dir, objectName(id), change)
			return err
		})
	})
	return Object{ID: id, Handle: string(h)}, attr, err
}

func (e *export) Create(ctx context.Context, id uint64, owner uint32) (Object, error) {
	change := nfs3.Change{Mode: new(uint32(backingMode)), Owner: &owner, Times: sentinelTime}
	obj, attr, err := e.create(ctx, id, change)
	if err == nil && !change.HeldBy(attr) {
		_, err = e.setAttr(ctx, obj, change)
	}
	return obj, e.wrap(err)
}

// setAttr believes a change of owner only if the reply shows it: some servers ignore what they
// do not permit, and a fence depends on it. A client's write may rightly undo a size or a time.
func (e *export) setAttr(ctx context.Context, obj Object, change nfs3.Change) (Info, error) {
	var attr nfs3.Attr
	obj, err := e.withHandle(ctx, obj, changing, func(m *mounted, h nfs3.Handle) (err error) {
		attr, err = m.SetAttr(ctx, h, change)
		return err
	})
	if err == nil && change.Owner != nil && !change.HeldBy(attr) {
		err = fmt.Errorf("%s was to have owner %d and mode %o, but has %d:%d, mode %o and mtime %d "+
			"(the export needs no_root_squash and Unix permissions)",
			objectName(obj.ID), *change.Owner, backingMode, attr.UID, attr.GID, attr.Mode, attr.Mtime.Unix())
	}
	return infoOf(obj, attr), err
}

func (e *export) SetOwner(ctx context.Context, obj Object, owner uint32) (Info, error) {
	info, err := e.setAttr(ctx, obj, nfs3.Change{Mode: new(uint32(backingMode)), Owner: &owner})
	return info, e.wrap(err)
}

func (e *export) Truncate(ctx context.Context, obj Object, size int64) error {
	err := checkRange(0, size)
	if err == nil {
		_, err = e.setAttr(ctx, obj, nfs3.Change{Size: &size})
	}
	return e.wrap(err)
}

func (e *export) Stamp(ctx context.Context, obj Object) error {
	_, err := e.setAttr(ctx, obj, nfs3.Change{Times: sentinelTime})
	return e.wrap(err)
}

func (e *export) Sync(ctx context.Context, obj Object) (Info, Verifier, error) {
	info, verifier, err := e.commit(ctx, obj)
	return info, verifier, e.wrap(err)
}

func (e *export) commit(ctx context.Context, obj Object) (Info, Verifier, error) {
	var attr nfs3.Attr
	var verifier uint64
	obj, err := e.withHandle(ctx, obj, repeatable, func(m *mounted, h nfs3.Handle) (err error) {
		attr, verifier, err = m.Commit(ctx, h)
		return err
	})
	return infoOf(obj, attr), Verifier(verifier), err
}

// undo removes what a failed Put left, and adds to its error if that removal may land later.
func (e *export) undo(ctx context.Context, id uint64, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := e.Remove(ctx, id); errors.Is(err, ErrInDoubt) {
		return errors.Join(cause, err)
	}
	return cause
}
