package kv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

const (
	// logLimit is the size at which a log gives way to the other, and a checkpoint begins.
	logLimit = 4 << 20
	// A log grows by zeros, well ahead of its records, whose syncs then need not touch its inode.
	logGrowth = 256 << 10
)

func logPaths(database string) [2]string { return [2]string{database + "-log0", database + "-log1"} }

// LinkLogs gives a second name of a database, which is not open, the logs that a crash has left the first.
func LinkLogs(database, second string) error {
	for i, path := range logPaths(database) {
		if err := os.Link(path, logPaths(second)[i]); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func removeLogs(database string) error {
	for _, path := range logPaths(database) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// logFile holds records one after another. It is used again from its start once they are all in the database.
type logFile struct {
	*os.File
	end, size int64
}

// claim begins a new log with its database's mark, as every record that overwrites it will.
func (l *logFile) claim(mark [markSize]byte, sync bool) error {
	_, err := l.WriteAt(mark[:], 0)
	if l.size = markSize; err != nil || !sync {
		return noteFull(err)
	}
	return l.sync()
}

// write puts a record after the last. If it fails, the next goes in the same place.
func (l *logFile) write(r record) error {
	end := l.end + int64(len(r))
	if end > l.size {
		size := end + logGrowth - end%logGrowth
		if _, err := l.WriteAt(make([]byte, size-l.size), l.size); err != nil {
			return noteFull(err)
		}
		l.size = size
	}
	if _, err := l.WriteAt(r, l.end); err != nil {
		return noteFull(err)
	}
	l.end = end
	return nil
}

func (l *logFile) sync() error {
	for {
		if err := syscall.Fdatasync(int(l.Fd())); !errors.Is(err, syscall.EINTR) {
			return os.NewSyscallError("fdatasync", err)
		}
	}
}

func noteFull(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return fmt.Errorf("%w: %w", ErrFull, err)
	}
	return err
}

// SyncFolder makes the names in a folder durable.
func SyncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
