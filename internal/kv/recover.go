package kv

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// logged is a record that the database lacks, and where it was found.
type logged struct {
	record
	log, offset int
}

// recover brings the store to where its last run ended. It writes nothing to one of a newer format.
func (b *Bolt) recover() (err error) {
	if err := checkStoredFormat(b.state.Load().Get(formatTable, formatKey)); err != nil {
		return err
	}
	if b.position, err = b.state.Load().base.(*base).position(); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	missed, err := b.readLogs()
	if err == nil {
		err = checkLoggedFormat(missed)
	}
	if err != nil {
		return err
	}
	fresh := b.position.Whole && len(missed) == 0
	if fresh { // any logs are another database's, which may have a second name for them
		if err := removeLogs(b.path); err != nil {
			return err
		}
	}
	if err := b.openLogs(); err != nil {
		return err
	}
	if !fresh {
		return b.replay(missed)
	}
	b.position.Whole = false
	_, _ = rand.Read(b.position.Mark[:])
	for i := range b.logs {
		if err := b.logs[i].claim(b.position.Mark, b.syncs()); err != nil {
			return err
		}
	}
	base, err := store(b.db, nil, b.position)
	if err == nil {
		b.state.Load().base.release()
		b.publish(state{base: base})
	}
	return err
}

// readLogs returns, in order, the records that the database lacks. Only the last can have been torn.
func (b *Bolt) readLogs() (missed []logged, err error) {
	ours := b.position.Whole
	for i, path := range logPaths(b.path) {
		log, err := os.ReadFile(path)
		switch {
		case errors.Is(err, fs.ErrNotExist) && b.position.Whole:
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%w: its latest changes are in %s, which is missing", errDamaged, path)
		case err != nil:
			return nil, err
		}
		ours = ours || bytes.HasPrefix(log, b.position.Mark[:]) // a power cut may have torn the start of one
		for offset, r := range records(log, b.position.Mark) {
			if r.number() >= b.position.Next {
				missed = append(missed, logged{r, i, offset})
			}
		}
	}
	if !ours {
		return nil, fmt.Errorf("%w: the logs beside it are not its own", errDamaged)
	}
	slices.SortFunc(missed, func(a, b logged) int { return cmp.Compare(a.number(), b.number()) })
	for i, r := range missed {
		if want := b.position.Next + uint64(i); r.number() != want {
			return nil, fmt.Errorf("%w: its logs have record %d, but not record %d", errDamaged, r.number(), want)
		}
	}
	return missed, nil
}

func (b *Bolt) openLogs() error {
	for i, path := range logPaths(b.path) {
		file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		b.logs[i].File = file
		info, err := file.Stat()
		if err != nil {
			return err
		}
		b.logs[i].size = info.Size()
	}
	if !b.syncs() {
		return nil
	}
	// A killed process may have left its last checkpoint, or the file's name, in the page cache only.
	return errors.Join(b.db.Sync(), b.logs[0].Sync(), b.logs[1].Sync(), SyncFolder(filepath.Dir(b.path)))
}

// replay builds the layers again. It needs no room on the disk.
func (b *Bolt) replay(missed []logged) error {
	if len(missed) == 0 {
		return nil
	}
	b.current = missed[0].log
	w := &b.writer
	w.begin(b.state.Load().state)
	for _, r := range missed {
		if r.log != b.current {
			b.publish(w.state)
			b.freeze()
			w.begin(b.state.Load().state)
		}
		if err := w.apply(r.replay); err != nil {
			return err
		}
		b.position.Next++
	}
	b.publish(w.state)
	// If the last record's sync failed, the page cache shows it and will never write it.
	last, log := missed[len(missed)-1], &b.logs[b.current]
	log.end = int64(last.offset)
	if err := log.write(last.record); err != nil || !b.syncs() {
		return err
	}
	return log.sync()
}
