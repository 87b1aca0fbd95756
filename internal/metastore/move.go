package metastore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/postgres"
)

// draftInfix follows the database's name in that of a copy on its way from PostgreSQL.
const draftInfix = ".arriving-"

// Offline is a PostgreSQL that no mds serves meanwhile. A move that is interrupted leaves at most one
// copy that can be served, and is finished by running it again.
type Offline struct {
	// Failpoint is for tests. It runs before each step of a move, and its error ends the move.
	Failpoint func() error

	seat     *postgres.Seat
	witness  *witness
	database string // the data folder's own
}

// Moved describes a move.
type Moved struct {
	// Records were copied and verified. There are none if an earlier run had done that.
	Records int64 `json:"records"`
	// Left is the file that the metadata was in.
	Left string `json:"left,omitempty"`
}

// OpenOffline fails with kv.ErrLocked if an mds serves the configuration's PostgreSQL.
func OpenOffline(ctx context.Context, c *config.Config) (o *Offline, err error) {
	o = &Offline{database: datadir.Database(c.Data)}
	if o.witness, err = readWitness(c.Data); err != nil {
		return nil, err
	}
	holder, err := holderName(c.Data)
	if err != nil {
		return nil, err
	}
	m, err := readMember(ctx, c)
	if err != nil {
		return nil, err
	}
	o.seat, err = postgres.Take(ctx, postgres.Options{
		URL: string(c.Store), Group: c.GroupName(), Holder: holder, Lease: leaseOf(c), Inspect: m.admit,
		Occupied: func(st postgres.Standing) error {
			return fmt.Errorf("%w: an mds on %q serves it; stop the standbys, and then that one", kv.ErrLocked, Machine(st.Holder))
		},
	})
	if err != nil {
		return nil, err
	}
	return o, m.join(o.seat)
}

// Close lets an mds serve the database.
func (o *Offline) Close() error { return o.seat.Close() }

// Empty reports whether the database had no metadata of its own when it was opened: none, or some on its way in or out.
func (o *Offline) Empty() bool {
	return o.seat.Before.Committed == 0 || o.seat.Before.State != postgres.Live
}

// Open returns the metadata to be changed in place, if an mds could serve it. Only one store may be open at a time.
func (o *Offline) Open() (kv.Store, error) {
	if err := cmp.Or(o.witness.admitFolder(), o.witness.admit(o.standing())); err != nil {
		return nil, err
	}
	store, err := kv.OpenRemote(kept{o.seat}, kv.RemoteOptions{Dir: o.witness.dir})
	if err != nil {
		return nil, err
	}
	return witnessed{store, o}, nil
}

func (o *Offline) standing() postgres.Standing {
	st := o.seat.Before
	st.Committed = o.seat.Committed()
	return st
}

// witnessed is a store that records, as it closes, how far it has come.
type witnessed struct {
	kv.Store
	o *Offline
}

func (w witnessed) Close() error {
	return errors.Join(w.Store.Close(), w.o.witness.note(w.o.seat.Committed()))
}

func (o *Offline) run(steps ...func() error) error {
	for _, step := range steps {
		if o.Failpoint != nil {
			if err := o.Failpoint(); err != nil {
				return err
			}
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// ToPostgres moves the data folder's metadata into the database, which must have none.
func (o *Offline) ToPostgres(ctx context.Context) (moved Moved, err error) {
	st := o.seat.Before
	var steps []func() error
	switch {
	case st.State == postgres.Arriving && st.Committed == o.witness.seen:
	case o.witness.seen != 0:
		return moved, fmt.Errorf("the metadata of %s is in PostgreSQL already", o.witness.dir)
	case !exists(o.database):
		return moved, fmt.Errorf("%s holds no metadata", o.witness.dir)
	case st.State == postgres.Live && st.Committed != 0:
		return moved, errors.New("the database holds metadata already; name an empty one")
	default:
		steps = append(steps, func() (err error) {
			moved.Records, err = o.load(ctx, o.database, postgres.Arriving)
			return err
		})
	}
	moved.Left = fmt.Sprint(o.database, ".migrated-", time.Now().UTC().Format("20060102T150405Z"))
	err = o.run(append(steps,
		func() error { return o.witness.note(o.seat.Committed()) },
		func() error {
			if !exists(o.database) {
				moved.Left = ""
				return nil
			}
			return o.rename(o.database, moved.Left)
		},
		o.seat.Arrive,
	)...)
	return moved, err
}

// ToBolt moves the database's metadata into the data folder, which must have none.
func (o *Offline) ToBolt() (moved Moved, err error) {
	st := o.standing()
	// The database names the draft that counts, so no other run's or folder's can pass for it.
	draft := o.database + draftInfix + st.Heir
	var steps []func() error
	switch err := o.witness.admit(st); {
	case st.State == postgres.Moved && (sameFile(draft, o.database) || exists(draft) && !exists(o.database) && o.witness.seen != 0):
	case err != nil:
		return moved, err
	case st.Committed == 0:
		return moved, errors.New("the database holds no metadata")
	case exists(o.database):
		return moved, fmt.Errorf("%s is in the way", o.database)
	default:
		heir := rand.Text()
		draft = o.database + draftInfix + heir
		steps = append(steps,
			func() error { return o.witness.note(st.Committed) },
			func() (err error) {
				removeAll(o.witness.dir, filepath.Base(o.database)+draftInfix+"*")
				moved.Records, err = o.save(draft)
				return err
			},
			func() error { return o.seat.Leave(heir) },
		)
	}
	err = o.run(append(steps,
		func() error {
			// The draft keeps its name to the end, to show that the folder's database is this one.
			if err := os.Link(draft, o.database); err != nil && !sameFile(draft, o.database) {
				return err
			}
			return kv.SyncFolder(o.witness.dir)
		},
		func() error { return UseBolt(o.witness.dir) },
		func() error { return os.Remove(draft) },
	)...)
	return moved, err
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// Replace puts a bbolt file's metadata in place of the database's. If there is any, it is first saved
// in the file aside, and saved is set.
func (o *Offline) Replace(ctx context.Context, from, aside string) (saved bool, err error) {
	if saved = o.seat.Before.Committed != 0; saved {
		if _, err := o.save(aside); err != nil {
			return false, fmt.Errorf("save the metadata that is to be replaced: %w; name an empty database instead", err)
		}
	}
	if _, err := o.load(ctx, from, postgres.Live); err != nil {
		return saved, err
	}
	return saved, o.witness.note(o.seat.Committed())
}

func (o *Offline) load(ctx context.Context, path string, state postgres.State) (rows int64, err error) {
	err = kv.WithBolt(path, func(from *kv.Bolt) error {
		return from.View(func(r kv.Reader) error {
			rows, err = o.seat.Load(ctx, r, state, o.witness.seen)
			return err
		})
	})
	return rows, err
}

// kept is a seat that outlives the store on it.
type kept struct{ *postgres.Seat }

func (kept) Close() error { return nil }

// save copies the metadata to a new file.
func (o *Offline) save(path string) (int64, error) {
	from, err := kv.OpenRemote(kept{o.seat}, kv.RemoteOptions{})
	if err != nil {
		return 0, err
	}
	defer from.Close()
	return kv.CopyToBolt(path, from)
}

func (o *Offline) rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return kv.SyncFolder(o.witness.dir)
}
