// Package backup copies the metadata to a volume or a file while the mds runs, and restores it.
//
// A backup is the bbolt file, in gzip, whose header says when it was taken. On a volume it is an
// object whose id is that time, a tag of its group, and the top bit, which no file's object has. A
// listing is therefore enough to find the newest.
package backup

import (
	"compress/flate"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/tiers"
)

const archiveName = "terrace-metadata.db"

var (
	errNotBackup = errors.New("it is not a backup of Terrace's metadata")
	errDamaged   = errors.New("the backup is damaged or incomplete")
)

func objectID(group string, taken time.Time) uint64 {
	return firstID(group) | uint64(taken.UnixMicro())
}

// spool writes a backup to a file that has no name, so that a slow reader pins nothing in the store.
func spool(ns *namespace.Namespace, dir string) (f *os.File, b report.Backup, err error) {
	// All that became garbage before this time is garbage in the snapshot too.
	if b.Taken, err = ns.Barrier(); err != nil {
		return nil, b, err
	}
	if f, err = os.CreateTemp(dir, ".backup.*"); err != nil {
		return nil, b, err
	}
	z, _ := gzip.NewWriterLevel(f, gzip.BestSpeed) // the level is valid
	z.Name, z.ModTime, z.Comment = archiveName, b.Taken, b.Taken.UTC().Format(time.RFC3339Nano)
	if err = errors.Join(os.Remove(f.Name()), ns.Snapshot(z), z.Close()); err == nil {
		b.Size, err = f.Seek(0, io.SeekCurrent)
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, b, errors.Join(err, f.Close())
	}
	return f, b, nil
}

// unpack writes the database in a backup, and fails unless all of it has the right checksum.
func unpack(to io.Writer, archive io.Reader) (taken time.Time, err error) {
	z, err := gzip.NewReader(archive)
	if isDamage(err) || err == nil && z.Name != archiveName {
		return taken, errNotBackup
	} else if err != nil {
		return taken, err
	}
	if taken, err = time.Parse(time.RFC3339Nano, z.Comment); err != nil {
		return taken, errNotBackup
	}
	if _, err = io.Copy(to, z); isDamage(err) {
		err = fmt.Errorf("%w: %w", errDamaged, err)
	}
	return taken, err
}

// isDamage tells a fault in the bytes from a failure to get them.
func isDamage(err error) bool {
	return !errors.Is(err, tiers.ErrUnreachable) && (errors.As(err, new(flate.CorruptInputError)) ||
		errors.Is(err, gzip.ErrHeader) || errors.Is(err, gzip.ErrChecksum) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF))
}

// Save stores a backup in a file, durably, and only once it has been read back whole.
func Save(path string, archive io.Reader) (b report.Backup, err error) {
	b.To = path
	err = datadir.WriteFile(path, func(f *os.File) (err error) {
		if b.Size, err = io.Copy(f, archive); err == nil {
			b.Taken, err = unpack(io.Discard, io.NewSectionReader(f, 0, b.Size))
		}
		return err
	})
	return b, err
}
