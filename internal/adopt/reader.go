package adopt

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/terracefs/terrace/internal/keyname"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/source"
)

const (
	folderKey = namespace.FolderKey
	fileKey   = namespace.FileKey
	// rootKey is for the root's own attributes.
	rootKey = ""
)

// entry is what a source has, as the namespace should have it.
type entry struct {
	source.Entry
	key  string
	seen namespace.Sighting
}

// twin returns the key that the entry would have if it were a folder, or if it were not.
func (e *entry) twin() string {
	if e.Type == source.Dir {
		return fileKey + e.key[1:]
	}
	return folderKey + e.key[1:]
}

// fault returns why the entry cannot be adopted.
func (e *entry) fault() error {
	switch {
	case e.Err != nil:
		return e.Err
	case e.Mounted:
		return errors.New("it is another file system; adopt that by itself")
	case e.Name == "" || e.Name == "." || e.Name == ".." || strings.ContainsAny(e.Name, "/\x00"):
		return namespace.ErrBadName
	case len(e.Name) > namespace.MaxName:
		return fmt.Errorf("its name is longer than %d bytes", namespace.MaxName)
	case e.Type == source.Symlink && (e.Target == "" || len(e.Target) > namespace.MaxTarget):
		return errors.New("its target is empty or too long")
	case e.Size < 0:
		return errors.New("its size is out of range")
	}
	return nil
}

var (
	aclUnknown = namespace.Note{Kind: report.NoteWarning, Text: "the server does not tell of ACLs, so modes are taken at their word"}
	errSilent  = errors.New("the source did not answer in time")
)

func aclNote(path string) namespace.Note {
	return namespace.Note{Path: path, Kind: report.NoteACL, Text: "it has an ACL, and is made owner-only"}
}

func skipNote(path string, err error) namespace.Note {
	return namespace.Note{Path: path, Kind: report.NoteSkipped, Text: err.Error()}
}

// reader lists a tree and a bucket alike.
type reader struct {
	source.Source
	tree     source.Tree
	bucket   source.Bucket
	patience time.Duration
	settings atomic.Pointer[settings]
}

func newReader(s source.Source, with settings, patience time.Duration) *reader {
	r := &reader{Source: s, patience: patience}
	r.tree, _ = s.(source.Tree)
	r.bucket, _ = s.(source.Bucket)
	r.settings.Store(&with)
	return r
}

// page is part of a folder, less what is left out by name.
type page struct {
	entries []entry
	next    string
	// any is set if it had more than an empty file system has, and bare if it had nothing at all.
	any, bare bool
}

func (r *reader) list(ctx context.Context, f namespace.SourceFolder, cursor string) (p page, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	var found source.Page
	if r.bucket != nil {
		found, err = r.bucket.Keys(ctx, f.Path, true, cursor)
	} else {
		found, err = r.tree.ListFolder(ctx, source.Entry{Path: f.Path, Handle: f.Handle}, cursor)
	}
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = errSilent
		}
		return p, err
	}
	p = page{entries: make([]entry, 0, len(found.Entries)), next: found.Next, bare: len(found.Entries) == 0}
	for _, e := range found.Entries {
		isMarker := r.bucket != nil && e.Path == f.Path && e.Size == 0
		if isMarker || r.tree != nil && e.Name == ".snapshot" && (e.Type == source.Dir || e.Err != nil) {
			continue
		}
		if p.any = p.any || source.IsContent(e.Path); !r.settings.Load().excludes(e.Path) {
			p.entries = append(p.entries, r.describe(e))
		}
	}
	return p, nil
}

// probe fails unless the source answers, and reports whether it has anything in it.
func (r *reader) probe(ctx context.Context) (bool, error) {
	p, err := r.list(ctx, namespace.SourceFolder{}, "")
	return p.any || p.next != "", err
}

func (r *reader) lookup(ctx context.Context, path string) (entry, error) {
	ctx, cancel := context.WithTimeout(ctx, r.patience)
	defer cancel()
	e, err := r.Lookup(ctx, path)
	return r.describe(e), err
}

// pathOf returns that of the entry with a key.
func (r *reader) pathOf(f namespace.SourceFolder, key string) string {
	switch {
	case r.bucket != nil && key[:1] == folderKey:
		return f.Path + key[1:] + "/"
	case r.bucket != nil || f.Path == "":
		return f.Path + key[1:]
	}
	return f.Path + "/" + key[1:]
}

// lacks reports whether the source, asked for just that path, says that it has no such folder, or no such file.
func (r *reader) lacks(ctx context.Context, path string, folder bool) bool {
	if r.bucket != nil && folder {
		ctx, cancel := context.WithTimeout(ctx, r.patience)
		defer cancel()
		found, err := r.bucket.Keys(ctx, path, true, "")
		return err == nil && len(found.Entries) == 0 && found.Next == ""
	}
	e, err := r.lookup(ctx, path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && e.Err == nil && (e.Type == source.Dir) != folder
}

func (r *reader) describe(found source.Entry) entry {
	e, part := entry{Entry: found}, found.Name
	if r.bucket != nil {
		part = r.dress(&e.Entry)
	}
	if e.key = fileKey + part; e.Type == source.Dir {
		e.key = folderKey + part
	}
	if e.ACL == source.HasACL {
		e.Mode &^= 0o077
	}
	e.seen = namespace.Sighting{
		Type: namespace.Type(e.Type), Mode: e.Mode & 0o7777, UID: e.UID, GID: e.GID, Mtime: e.Mtime,
		SourceID: e.FileID, Linked: e.Links > 1 && e.Type != source.Dir,
	}
	switch {
	case e.Type != source.Regular:
		e.seen.Data = hash(e.Target, uint64(e.Type), e.Device)
	case r.bucket != nil:
		e.seen.Data = hash(e.Stamp)
	default:
		e.seen.Data = hash("", uint64(e.Size), e.FileID, uint64(e.Mtime.UnixNano()))
	}
	var mtime uint64
	if r.tree != nil { // S3 gives one time in several precisions
		mtime = uint64(e.Mtime.UnixNano())
	}
	e.seen.Whole = hash(e.Stamp, e.seen.Data, uint64(e.Mode), uint64(e.UID), uint64(e.GID), mtime)
	return e
}

// dress gives a key or a prefix a name, an owner and a mode, and returns its last part.
func (r *reader) dress(e *source.Entry) (part string) {
	s := r.settings.Load()
	e.UID, e.GID, e.Mode, part = s.UID, s.GID, s.Mode, e.Path
	if e.Type == source.Dir {
		e.Mode, part = s.Mode|s.Mode&0o444>>2, strings.TrimSuffix(part, "/")
	}
	part = part[strings.LastIndexByte(part, '/')+1:]
	if e.Name = keyname.Name(part); part == "" && e.Type != source.Dir {
		e.Name = keyname.Beside(part)
	}
	return part
}

// hash is stored in sightings. Another recipe, here or in describe, would make every entry look changed.
func hash(text string, numbers ...uint64) uint64 {
	buf := make([]byte, 0, 128)
	for _, n := range numbers {
		buf = binary.BigEndian.AppendUint64(buf, n)
	}
	return xxh3.Hash(append(buf, text...))
}

// sift takes the entries that cannot be adopted out of a page, and returns the notes on them.
func sift(entries []entry) (good []entry, notes []namespace.Note) {
	warned := false
	for i := range entries {
		if err := entries[i].fault(); err != nil {
			notes = append(notes, skipNote(entries[i].Path, err))
		} else if entries[i].ACL == source.UnknownACL && !warned {
			notes, warned = append(notes, aclUnknown), true
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.fault() != nil }), notes
}
