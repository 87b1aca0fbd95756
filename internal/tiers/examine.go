package tiers

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/terracefs/terrace/internal/exam"
	"github.com/terracefs/terrace/internal/nfs3"
	"github.com/terracefs/terrace/internal/source"
)

var _ = []exam.Examiner{(*folder)(nil), (*export)(nil), (*bucket)(nil)}

const probeText = "mds doctor\n"

func (f *folder) Examine(context.Context, exam.Probe) (exam.Volume, error) {
	return exam.LocalFolders(f.path)
}

// Examine has a session of its own, so that its timeouts cost the volume's users nothing.
func (e *export) Examine(ctx context.Context, probe exam.Probe) (found exam.Volume, err error) {
	s, err := nfs3.Mount(ctx, e.mountTarget())
	if err != nil {
		return found, err
	}
	defer s.Close()
	// One with no marker is examined too, to find why it cannot be given one.
	if _, err := s.Lookup(ctx, s.Root, markerName); err == nil {
		if err := e.checkMarker(ctx, &mounted{Session: s}); errors.Is(err, ErrWrongVolume) {
			return found, err
		}
	}
	if anyPort, err := s.AnswersAnyPort(ctx); err == nil {
		found.AnyPort = &anyPort
	}
	dir, err := examineFolders(ctx, s, &found)
	if err == nil {
		err = tryBackingFile(ctx, s, dir, probe, &found)
	}
	switch {
	case errors.Is(err, nfs3.ErrReadOnly):
		found.ReadOnly, err = true, nil
	case nfs3.IsRefusal(err), errors.Is(err, errSquashed):
		found.Squashed, err = new(true), nil
	}
	return found, err
}

// examineFolders returns the folder for the probe: that of the objects, which clients may not enter, once it exists.
func examineFolders(ctx context.Context, s *nfs3.Session, found *exam.Volume) (nfs3.Handle, error) {
	attr, err := s.GetAttr(ctx, s.Root)
	if err != nil {
		return "", err
	}
	found.Top = &exam.Permissions{UID: attr.UID, Mode: attr.Mode}
	dir, err := s.Lookup(ctx, s.Root, objectsDir)
	if errors.Is(err, nfs3.ErrNoEnt) {
		return s.Root, nil
	}
	if err == nil {
		attr, err = s.GetAttr(ctx, dir)
	}
	if err == nil {
		found.Objects = &exam.Permissions{UID: attr.UID, Mode: attr.Mode, NotFolder: source.Type(attr.Type) != source.Dir}
	}
	return dir, err
}

// tryBackingFile makes a file as the mds does, and writes to it as a client with a layout does.
func tryBackingFile(ctx context.Context, s *nfs3.Session, dir nfs3.Handle, probe exam.Probe, found *exam.Volume) error {
	if err := s.Remove(ctx, dir, probe.Name); err != nil && !errors.Is(err, nfs3.ErrNoEnt) {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = s.Remove(ctx, dir, probe.Name) // or the next examination does
	}()
	before := time.Now()
	h, attr, err := s.Create(ctx, dir, probe.Name, nfs3.Change{Mode: new(uint32(backingMode))})
	if err != nil {
		return err
	}
	found.Ahead = new(exam.Ahead(attr.Ctime, before, time.Now()))
	if attr.UID != 0 {
		return errSquashed
	}
	if _, err := s.SetAttr(ctx, h, nfs3.Change{Owner: &probe.Owner}); err != nil {
		return err
	}
	found.Squashed = new(false)
	if _, err = s.Write(nfs3.As(ctx, probe.Owner, probe.Owner), h, []byte(probeText), 0, true); nfs3.IsRefusal(err) || isStale(err) {
		found.AsClient, err = err, nil
	}
	return err
}

// Examine tries each action that a volume needs. Its error is the library's own.
func (b *bucket) Examine(ctx context.Context, probe exam.Probe) (found exam.Volume, _ error) {
	p := bucketProbe{b.probes, b.bucket, b.prefix + probe.Name, &found}
	for _, step := range []struct {
		action string
		try    func(context.Context) error
	}{
		{"s3:ListBucket", p.list}, {"s3:PutObject", p.put}, {"s3:GetObject", p.get}, {"s3:DeleteObject", p.remove},
		{"s3:ListBucketMultipartUploads", p.listUploads}, {"s3:AbortMultipartUpload", p.abort},
	} {
		if err := step.try(ctx); s3Code(err) == minio.AccessDenied {
			found.Denied = append(found.Denied, step.action)
		} else if err != nil {
			return found, err
		}
	}
	return found, nil
}

// bucketProbe has a method for each action. None fails for want of another's.
type bucketProbe struct {
	*minio.Core
	bucket, key string
	found       *exam.Volume
}

func (p bucketProbe) list(ctx context.Context) error {
	for item := range p.ListObjectsIter(ctx, p.bucket, minio.ListObjectsOptions{Prefix: p.key}) {
		return item.Err
	}
	return ctx.Err()
}

func (p bucketProbe) put(ctx context.Context) error {
	text := []byte(probeText)
	_, err := p.PutObject(ctx, p.bucket, p.key, strings.NewReader(probeText), int64(len(text)), contentMD5(text), "", minio.PutObjectOptions{})
	return err
}

func (p bucketProbe) get(ctx context.Context) error {
	before := time.Now()
	body, _, header, err := p.GetObject(ctx, p.bucket, p.key, minio.GetObjectOptions{})
	if s3Code(err) == minio.NoSuchKey {
		return nil
	} else if err != nil {
		return err
	}
	if date, err := http.ParseTime(header.Get("Date")); err == nil {
		p.found.Ahead = new(exam.Ahead(date, before.Truncate(time.Second), time.Now()))
	}
	return body.Close()
}

func (p bucketProbe) remove(ctx context.Context) error {
	return p.RemoveObject(ctx, p.bucket, p.key, minio.RemoveObjectOptions{})
}

func (p bucketProbe) listUploads(ctx context.Context) error {
	_, err := p.ListMultipartUploads(ctx, p.bucket, p.key, "", "", "", 1)
	return unlessNoUploads(err)
}

// abort starts an upload only if no other is left, so a service that refuses keeps one at most.
func (p bucketProbe) abort(ctx context.Context) error {
	if len(p.found.Denied) > 0 {
		return nil
	}
	if err := unlessNoUploads(p.RemoveIncompleteUpload(ctx, p.bucket, p.key)); err != nil {
		return err
	}
	id, err := p.NewMultipartUpload(ctx, p.bucket, p.key, minio.PutObjectOptions{})
	if err != nil {
		return err
	}
	return p.AbortMultipartUpload(ctx, p.bucket, p.key, id)
}
