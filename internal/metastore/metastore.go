// Package metastore opens the store that a configuration names, and moves the metadata between stores.
//
// A data folder whose metadata is in PostgreSQL has a witness: a file with the number of the last commit
// that was seen there. It keeps the folder's own database from being served, and shows up a PostgreSQL
// that has gone back in time. Callers hold the folder's lock.
package metastore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/postgres"
)

// OpenBolt opens the database in a data folder, unless the metadata has left it.
func OpenBolt(dir string, opts kv.BoltOptions) (*kv.Bolt, error) {
	if exists(witnessPath(dir)) {
		return nil, fmt.Errorf("the metadata of %s is in PostgreSQL; name that in `store`, and see `mds migrate --help` to bring it back", dir)
	}
	return kv.OpenBolt(datadir.Database(dir), opts)
}

// Shared is the store in PostgreSQL.
type Shared struct {
	*kv.Remote
	Seat *postgres.Seat
	// Holder is this mds's name as the seat's holder.
	Holder string
	// Main is the cluster's id and secret, as the group main has them. It is empty in that group.
	Main postgres.Membership

	witness *witness
	noting  sync.WaitGroup
}

// OpenShared stands by for as long as another mds serves the metadata, or until ctx ends.
func OpenShared(ctx context.Context, c *config.Config, opts kv.RemoteOptions, log *slog.Logger) (*Shared, error) {
	w, err := readWitness(c.Data)
	if err != nil {
		return nil, err
	}
	if err := w.admitFolder(); err != nil {
		return nil, err
	}
	m, err := awaitMember(ctx, c, log)
	if err != nil {
		return nil, err
	}
	s := &Shared{witness: w, Main: m.Membership}
	if s.Holder, err = holderName(c.Data); err != nil {
		return nil, err
	}
	s.Seat, err = postgres.Take(ctx, postgres.Options{
		URL: string(c.Store), Group: c.GroupName(), Holder: s.Holder, Lease: leaseOf(c), Standby: true, Log: log,
		Inspect: func(st postgres.Standing) error {
			if err := m.admit(st); err != nil {
				return err
			}
			if err := w.admit(st); err != nil {
				return err
			}
			return w.noteNowAndThen(st.Committed)
		},
		Occupied: func(st postgres.Standing) error {
			log.Info("standing by", "owner", st.Holder)
			return nil
		},
	})
	if err == nil {
		err = m.join(s.Seat)
	}
	if err != nil {
		return nil, err
	}
	log.Info("this mds owns the shares", "epoch", s.Seat.Epoch())
	removeAll(c.Data, kv.SnapshotPattern)
	opts.Dir = c.Data
	if s.Remote, err = kv.OpenRemote(s.Seat, opts); err != nil {
		return nil, err
	}
	s.noting.Go(func() { s.keepWitness(log) })
	return s, nil
}

func (s *Shared) keepWitness(log *slog.Logger) {
	for failed := false; s.Seat.Err() == nil; {
		err := s.witness.note(s.Seat.Committed())
		if err != nil && !failed {
			log.Warn("cannot record how far PostgreSQL has come", "error", err)
		}
		failed = err != nil
		select {
		case <-time.After(witnessInterval):
		case <-s.Seat.Done():
		}
	}
}

// Close implements kv.Store.
func (s *Shared) Close() error {
	err := s.Remote.Close()
	s.noting.Wait()
	return errors.Join(err, s.witness.note(s.Seat.Committed()))
}

// leaseOf is short, since the client of a frozen owner may need a whole lease of its own to find the new one.
func leaseOf(c *config.Config) time.Duration { return max(c.NFS.Lease/3, time.Second) }

// holderName names a data folder on a running machine. Its lock shows that any other mds of that name is dead.
func holderName(dir string) (string, error) {
	host, _ := os.Hostname() // it is only for people
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	var stat syscall.Stat_t
	if err = errors.Join(err, syscall.Stat(dir, &stat)); err != nil {
		return "", err
	}
	return fmt.Sprintf("%s %s/%d/%d", host, strings.TrimSpace(string(boot)), stat.Dev, stat.Ino), nil
}

// Machine returns the host name in a holder's name.
func Machine(holder string) string {
	host, _, _ := strings.Cut(holder, " ")
	return host
}

// removeAll removes what a crash has left in a folder. That only takes room, so a failure does not matter.
func removeAll(dir, pattern string) {
	names, _ := fs.Glob(os.DirFS(dir), pattern)
	for _, name := range names {
		_ = os.RemoveAll(filepath.Join(dir, name))
	}
}

// exists takes a file that cannot be looked at to be there.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
