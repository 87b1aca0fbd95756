package adopt

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
	"github.com/terracefs/terrace/internal/tree"
)

// rehearsal is a scan that records nothing. It counts each name of a file that has several.
type rehearsal struct {
	proposal
	limiter *rate.Limiter
	group   errgroup.Group
	files   chan tree.File

	mu     sync.Mutex
	record namespace.Adoption
	notes  []namespace.Note
}

func (a *Adopter) rehearse(ctx context.Context, p proposal) (report.Adoption, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	with := *p.settings.Load()
	r := &rehearsal{proposal: p, limiter: limit(new(rate.Limiter), with.Rate), files: make(chan tree.File, batchSize)}
	r.record.Started = time.Now()
	r.group.SetLimit(parallelFolders)
	if p.root.ACL == source.HasACL {
		r.count(nil, []namespace.Note{aclNote("")})
	}
	go func() {
		defer close(r.files)
		r.walk(ctx, namespace.SourceFolder{}, p.path)
		_ = r.group.Wait() // failures become notes
	}()
	plan, err := a.opts.Planner.Foresee(ctx, p.spec, func(yield func(tree.File) bool) {
		for f := range r.files {
			if !yield(f) {
				return
			}
		}
	})
	if err = errors.Join(err, ctx.Err()); err != nil {
		return report.Adoption{}, err
	}
	r.record.Ended = time.Now()
	result := summarize(r.record, with)
	result.Volume, result.URL, result.Path, result.Notes, result.Plan = p.spec.Name, p.spec.URL, report.Path(p.path), listNotes(r.notes), &plan
	return result, nil
}

// walk goes depth first, and hands a folder to another goroutine if one is free.
func (r *rehearsal) walk(ctx context.Context, f namespace.SourceFolder, path string) {
	var failure error
	for cursor := ""; ctx.Err() == nil; {
		p, err := r.list(ctx, f, cursor)
		if failure = err; err != nil {
			r.count(nil, []namespace.Note{skipNote(f.Path, err)})
			break
		}
		entries, notes := sift(p.entries)
		r.count(entries, notes)
		for i := range entries {
			r.visit(ctx, &entries[i], path+"/"+entries[i].Name)
		}
		if cursor = p.next; cursor == "" {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.record.Folders, r.record.Listed = r.record.Folders+1, r.record.Listed+1; failure != nil {
		r.record.Unscanned++
	}
}

func (r *rehearsal) visit(ctx context.Context, e *entry, path string) {
	if r.limiter.Wait(ctx) != nil {
		return
	}
	switch e.Type {
	case source.Dir:
		walk := func() error {
			r.walk(ctx, namespace.SourceFolder{Path: e.Path, Handle: e.Handle}, path)
			return nil
		}
		if !r.group.TryGo(walk) {
			_ = walk()
		}
	case source.Regular:
		select {
		case r.files <- tree.File{Inode: newInode(e, r.share.Root(), time.Now()), Path: path}:
		case <-ctx.Done():
		}
	}
}

func (r *rehearsal) count(entries []entry, notes []namespace.Note) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range entries {
		e := &entries[i]
		if r.record.Added++; e.Type == source.Regular {
			r.record.Bytes += e.Size
		}
		if e.ACL == source.HasACL {
			notes = append(notes, aclNote(e.Path))
		}
	}
	for _, n := range notes {
		if n == aclUnknown && (len(r.notes) == namespace.MaxNotes || slices.Contains(r.notes, n)) {
			continue
		}
		if n.Kind == report.NoteSkipped {
			r.record.Skipped++
		}
		if r.record.Notes++; len(r.notes) < namespace.MaxNotes {
			r.notes = append(r.notes, n)
		}
	}
}
