package adopt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/tiers"
	"github.com/terracefs/terrace/internal/tree"
)

// proposal is a request that has been checked.
type proposal struct {
	*reader
	spec tiers.Spec
	root entry
	// record is zero unless the source has been adopted before.
	record namespace.Adoption
	share  namespace.ShareID
	path   string
}

// Adopt begins the scan of a source, or joins the one under way. Only a dry run waits for its end.
func (a *Adopter) Adopt(ctx context.Context, fleet Fleet, req report.AdoptRequest) (report.Adoption, error) {
	spec, volume, err := fleet.PreviewSource(ctx, req.Volume)
	if err != nil {
		return report.Adoption{}, err
	}
	defer volume.Close()
	if !req.DryRun {
		a.changing.Lock()
		defer a.changing.Unlock()
	}
	p, err := a.propose(ctx, req, spec, volume.(source.Source))
	switch {
	case err != nil:
		return report.Adoption{}, err
	case req.DryRun:
		return a.rehearse(ctx, p)
	}
	member, err := fleet.AddSource(ctx, req.Volume, p.share, req.TakeOver != nil && *req.TakeOver)
	if err == nil && p.record.Volume == 0 {
		err = a.establish(&p, namespace.VolumeID(member.ID))
	}
	if err == nil && req.TakeOver != nil && !*req.TakeOver {
		err = fleet.SetTakeOver(ctx, p.record.Volume, false)
	}
	if err == nil {
		err = a.scanWith(p)
	}
	if err != nil {
		return report.Adoption{}, err
	}
	return a.Adoption(ctx, member.Spec.Name, false)
}

func (a *Adopter) scanWith(p proposal) error {
	s, with := a.siteOf(p.record), *p.settings.Load()
	if s == nil {
		return fmt.Errorf("volume %s is not open", p.spec.Name)
	}
	s.apply(with)
	return s.rescan(func(record *namespace.Adoption) bool {
		record.Settings = with.encode()
		return p.record.Pass > 0
	})
}

func (a *Adopter) propose(ctx context.Context, req report.AdoptRequest, spec tiers.Spec, from source.Source) (p proposal, err error) {
	p.spec, p.path = spec, path.Clean(report.RawPath(req.Path))
	if p.record, _, err = a.named(spec.Name); err != nil {
		return p, err
	}
	with, err := decodeSettings(p.record.Settings).with(req)
	if err != nil {
		return p, err
	}
	if p.reader = newReader(from, with, a.opts.Patience); p.tree != nil && (req.Owner != nil || req.Mode != nil) {
		return p, report.BadInput("an owner and a mode are for S3 objects; the files of %s have their own", spec.URL)
	}
	if p.share, err = a.checkPlace(p); err != nil {
		return p, err
	}
	if _, err = p.probe(ctx); err == nil {
		p.root, err = p.lookup(ctx, "")
	}
	if err != nil {
		return p, fmt.Errorf("cannot list %s, and nothing has been changed: %w", spec.URL, err)
	}
	return p, nil
}

// checkPlace returns the share of a path that is the source's own, or an empty folder, or can be made.
func (a *Adopter) checkPlace(p proposal) (namespace.ShareID, error) {
	if p.record.Volume != 0 {
		switch at := a.pathOf(p.record); at {
		case p.path:
			return p.record.Root.Share(), nil
		case "":
			return 0, report.BadInput("%s was adopted into a folder that has been deleted; `mds volume remove %s` first", p.spec.URL, p.spec.Name)
		default:
			return 0, report.BadInput("%s is adopted at %q already", p.spec.URL, at)
		}
	}
	share, _, _ := strings.Cut(strings.TrimPrefix(p.path, "/"), "/")
	if !path.IsAbs(p.path) {
		share = ""
	}
	top, err := tree.Find(a.ns, "/"+share)
	if err != nil {
		_, err = tree.Find(a.ns, p.path) // for its message
		return 0, err
	}
	return top.ID.Share(), a.ns.View(top.ID.Share(), func(v *namespace.View) error {
		dir, err := v.Resolve(p.below())
		if err == nil {
			err = checkEmpty(v, dir)
		}
		if err == nil || errors.Is(err, namespace.ErrNotFound) && !slices.ContainsFunc(strings.Split(p.below(), "/"), isBadName) {
			return nil
		} else if errors.Is(err, namespace.ErrNotFound) {
			err = namespace.ErrBadName
		}
		return p.refuse(err)
	})
}

func isBadName(name string) bool {
	return len(name) > namespace.MaxName || name == reservedName || strings.ContainsRune(name, 0)
}

// below returns the path without its share.
func (p *proposal) below() string {
	_, rest, _ := strings.Cut(p.path[1:], "/")
	return rest
}

func (p *proposal) refuse(err error) error {
	return report.BadInput("cannot adopt into %q: %w; name a new or empty folder", p.path, err)
}

func checkEmpty(v *namespace.View, dir *namespace.Inode) error {
	if dir.Type != namespace.Dir {
		return namespace.ErrNotDir
	}
	for range v.Entries(dir.ID, 0) {
		return namespace.ErrNotEmpty
	}
	for _, other := range v.Adoptions() {
		if _, taken := v.SourceFolder(other.Volume, dir.ID); taken {
			return errors.New("it belongs to another source")
		}
	}
	return nil
}

// establish makes the folder and the record of a new adoption.
func (a *Adopter) establish(p *proposal, volume namespace.VolumeID) error {
	var record namespace.Adoption
	err := a.ns.Update(p.share, func(tx *namespace.Tx) error {
		dir, err := makeFolders(tx, p.share.Root(), p.below())
		if err == nil {
			err = checkEmpty(&tx.View, dir)
		}
		if err != nil {
			return p.refuse(err)
		}
		record = namespace.Adoption{Volume: volume, Settings: p.settings.Load().encode()}
		tx.BeginPass(&record)
		err = plant(tx, &record, dir, &p.root)
		tx.SaveAdoption(record)
		return err
	})
	p.record = namespace.Adoption{Volume: volume, Root: record.Root, Settings: record.Settings} // it had no pass before
	return err
}

func makeFolders(tx *namespace.Tx, top namespace.ID, below string) (*namespace.Inode, error) {
	dir, err := tx.Inode(top)
	for name := range strings.SplitSeq(below, "/") {
		if err != nil || name == "" {
			break
		}
		parent := dir.ID
		if dir, err = tx.Lookup(namespace.Cred{}, parent, name); errors.Is(err, namespace.ErrNotFound) {
			spec := namespace.NewFile{Type: namespace.Dir, Changes: namespace.Changes{Mode: new(uint32(0o755))}}
			dir, _, err = tx.Create(namespace.Cred{}, parent, name, spec)
		}
	}
	return dir, err
}

// named finds the adoption of a volume. It is zero if there is none.
func (a *Adopter) named(name string) (namespace.Adoption, namespace.Volume, error) {
	records, err := a.records()
	volumes, failure := a.volumes()
	for _, record := range records {
		if v := volumes[record.Volume]; v.InUse() && v.Name == name {
			return record, v, nil
		}
	}
	return namespace.Adoption{}, namespace.Volume{}, cmp.Or(err, failure)
}

// pathOf returns where an adoption's root is now, or nothing if it has been deleted.
func (a *Adopter) pathOf(record namespace.Adoption) (path string) {
	shares, _ := a.ns.Shares()
	_ = a.ns.View(record.Root.Share(), func(v *namespace.View) error {
		root, err := v.Inode(record.Root)
		if err != nil {
			return err
		}
		paths, err := v.Paths(root)
		for _, share := range shares {
			if share.ID == record.Root.Share() && len(paths) > 0 {
				path = "/" + share.Name + paths[0]
			}
		}
		return err
	})
	return path
}

// plant makes an empty folder the root of an adoption.
func plant(tx *namespace.Tx, record *namespace.Adoption, dir *namespace.Inode, root *entry) error {
	like := newInode(root, dir.ID, tx.Now)
	dir.Mode, dir.UID, dir.GID, dir.Atime, dir.Mtime = like.Mode, like.UID, like.GID, like.Atime, like.Mtime
	dir.Touch(tx.Now)
	record.Root = dir.ID
	if enlist(tx, record, dir, root); root.ACL == source.HasACL {
		tx.AddNote(record, aclNote(""))
	}
	tx.SaveSighting(dir.ID, rootKey, root.seen)
	return tx.Save(dir)
}
