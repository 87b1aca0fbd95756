package namespace

import (
	"context"
	"errors"
	"fmt"
)

// UnscannedError means that the answer depends on entries which an adopted folder has yet to get from its source.
type UnscannedError struct {
	Dir ID
}

func (*UnscannedError) Error() string { return "an adopted folder has not been scanned yet" }

// Scanner has a folder scanned before others, and does not block. The channel is closed when it is worth
// looking again. An error says why waiting is in vain.
type Scanner func(dir ID) (<-chan struct{}, error)

// SetScanner names who fills adopted folders.
func (ns *Namespace) SetScanner(scan Scanner) { ns.scanner.Store(&scan) }

// Hasten asks the Scanner for a folder.
func (ns *Namespace) Hasten(dir ID) (<-chan struct{}, error) {
	scan := ns.scanner.Load()
	if scan == nil {
		return nil, &UnscannedError{dir}
	}
	return (*scan)(dir)
}

// Scanned runs fn, and again after the scan of each folder for which it returns an UnscannedError.
func (ns *Namespace) Scanned(ctx context.Context, fn func() error) error {
	for {
		err := fn()
		unscanned, ok := errors.AsType[*UnscannedError](err)
		if !ok {
			return err
		}
		done, err := ns.Hasten(unscanned.Dir)
		if err != nil {
			return err
		}
		select {
		case <-done:
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", unscanned, ctx.Err())
		}
	}
}

// Whole returns an UnscannedError if the file is a folder that may lack entries.
func (ino *Inode) Whole() error {
	if ino.Unscanned {
		return &UnscannedError{ino.ID}
	}
	return nil
}

// whole is Whole for a folder that has not been read. One that is gone lacks nothing.
func (v *View) whole(id ID) error {
	var dir Inode
	if v.load(id, &dir) != nil {
		return nil
	}
	return dir.Whole()
}
