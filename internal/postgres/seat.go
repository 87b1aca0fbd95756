package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/nap"
)

// Errors that end a seat.
var (
	ErrDeposed = errors.New("another mds has taken over")
	ErrRewound = errors.New("the database has gone back in time, or is another; bring back the one that has every commit, or see `mds restore --help`")
)

// State says whether the metadata in a database may be served.
type State string

// The states. A new database is Live.
const (
	Live     State = "live"
	Arriving State = "arriving"
	Moved    State = "moved"
)

// Standing is what a database says of itself and its seat.
type Standing struct {
	State State
	// Cluster is what Join recorded.
	Cluster string
	// Heir names the copy that took the place of Moved metadata.
	Heir string
	// Holder is empty if the seat was given up.
	Holder string
	Epoch  int64
	// Committed is the number of the last commit. It is zero in a new database, and never falls.
	Committed int64

	checkpointed, beats, leaseMillis int64
}

// Options configures Take.
type Options struct {
	URL string
	// Group picks the schema. It is empty or a name that the configuration allows.
	Group string
	// Holder names the caller. No two that run at once have the same name, so a seat held under it is free.
	Holder string
	// Lease is how long others wait for a silent holder.
	Lease time.Duration
	// Inspect sees each look at the database before the seat is taken. Its error ends Take.
	Inspect func(Standing) error
	// Occupied is called once if another holder is alive. Its error ends Take, which otherwise waits.
	Occupied func(Standing) error
	// Standby lets the holder see that the caller waits, and reserve the seat for it.
	Standby bool
	Log     *slog.Logger
}

// Seat is the right to serve the metadata in a database. It is a kv.Database.
type Seat struct {
	// Before is how the database stood when the seat was taken.
	Before Standing

	opts Options
	// Commits and beats never wait for a connection behind reads.
	writes, reads *pgxpool.Pool
	session       string // names its connections
	ctx           context.Context
	end           context.CancelCauseFunc
	beating       sync.WaitGroup
	close         func() error

	// What the database has acknowledged. The epoch is zero until the seat is taken.
	epoch, committed, checkpointed atomic.Int64
	lease                          atomic.Pointer[lease]
	successor                      atomic.Pointer[string]
	calls                          atomic.Int64
	troubled                       atomic.Bool
}

// Take returns once the seat is the caller's: at once if it is free, and otherwise when its holder
// has been silent for its lease. It creates the schema if there is none. If ctx ends later, the seat
// stops waiting for a database that does not answer.
func Take(ctx context.Context, opts Options) (*Seat, error) {
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s := &Seat{opts: opts, session: rand.Text()}
	s.ctx, s.end = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	var err error
	if s.writes, err = s.newPool(4); err != nil {
		return nil, err
	}
	if s.reads, err = s.newPool(12); err != nil {
		s.writes.Close()
		return nil, err
	}
	if err = s.prepare(ctx); err == nil {
		err = s.await(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("PostgreSQL: %w", err), s.Close())
	}
	s.beating.Go(s.beat)
	s.beating.Go(func() { s.giveUpAfter(ctx) })
	return s, nil
}

func (s *Seat) newPool(size int32) (*pgxpool.Pool, error) {
	c, err := parse(s.opts.URL, s.opts.Group)
	if err != nil {
		return nil, err
	}
	c.MaxConns, c.ConnConfig.RuntimeParams["application_name"] = size, s.application()+s.session
	// A failover breaks every connection, so nothing is read from a server that was not checked.
	c.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		if err := insistOnDurability(ctx, conn); err != nil || s.epoch.Load() == 0 {
			return err
		}
		return s.verify(ctx, conn)
	}
	return pgxpool.NewWithConfig(s.ctx, c)
}

func look(ctx context.Context, conn *pgx.Conn) (st Standing, err error) {
	err = conn.QueryRow(ctx, `SELECT state, id, heir, holder, epoch, committed, checkpointed, beats, lease_ms
		FROM cluster, seats WHERE seat = 1`).
		Scan(&st.State, &st.Cluster, &st.Heir, &st.Holder, &st.Epoch, &st.Committed, &st.checkpointed, &st.beats, &st.leaseMillis)
	return st, err
}

// verify checks that the seat is still this one, with all that was acknowledged.
func (s *Seat) verify(ctx context.Context, conn *pgx.Conn) error {
	epoch, committed, checkpointed := s.epoch.Load(), s.committed.Load(), s.checkpointed.Load()
	switch st, err := look(ctx, conn); {
	case err != nil:
		return err
	case st.Epoch < epoch || st.Committed < committed || st.checkpointed < checkpointed:
		return refusal{ErrRewound}
	case st.Epoch > epoch || st.Holder != s.opts.Holder:
		return refusal{ErrDeposed}
	}
	return nil
}

// change runs a statement that changes one row if the seat's epoch is $1.
func (s *Seat) change(ctx context.Context, conn *pgx.Conn, sql string, args ...any) error {
	tag, err := conn.Exec(ctx, sql, append([]any{s.epoch.Load()}, args...)...)
	if err != nil || tag.RowsAffected() == 1 {
		return err
	}
	return cmp.Or(s.verify(ctx, conn), refuse("the database has commits that its holder did not make"))
}

// retry runs fn until it succeeds or the seat ends. A silent server is left after patience, which
// doubles each time, in case it was only slow.
func (s *Seat) retry(pool *pgxpool.Pool, patience time.Duration, fn func(context.Context, *pgx.Conn) error) error {
	for pause := time.Millisecond; s.ctx.Err() == nil; pause = min(2*pause, s.opts.Lease/20, time.Second) {
		ctx, cancel := context.WithTimeout(s.ctx, patience)
		s.calls.Add(1)
		err := use(ctx, pool, fn)
		if ctx.Err() != nil {
			patience = min(2*patience, time.Hour)
		}
		cancel()
		switch {
		case err == nil:
			if s.troubled.Load() && s.troubled.Swap(false) {
				s.opts.Log.Info("PostgreSQL answers again")
			}
			return nil
		case Lasting(err):
			s.end(fmt.Errorf("PostgreSQL: %w", stopped{err}))
		case s.ctx.Err() == nil:
			s.noteTrouble(err)
			nap.Sleep(s.ctx, pause)
		}
	}
	return s.Err()
}

// stopped is why a seat has ended. It is also kv.ErrClosed, so that clients are told to try again.
type stopped struct{ error }

func (s stopped) Unwrap() []error { return []error{s.error, kv.ErrClosed} }

func (s *Seat) noteTrouble(err error) {
	if !s.troubled.Swap(true) {
		s.opts.Log.Warn("a call to PostgreSQL failed; trying again", "error", err)
		// The other connections are likely as dead.
		s.writes.Reset()
		s.reads.Reset()
	}
}

// patience is how long a small call may take at first.
func (s *Seat) patience() time.Duration { return min(max(s.opts.Lease/2, time.Second), 5*time.Second) }

// Done is closed when the seat has ended.
func (s *Seat) Done() <-chan struct{} { return s.ctx.Done() }

// Err says why the seat has ended, or is nil.
func (s *Seat) Err() error { return context.Cause(s.ctx) }

// Committed returns the number of the last commit.
func (s *Seat) Committed() int64 { return s.committed.Load() }

// Epoch returns the number under which the seat is held.
func (s *Seat) Epoch() int64 { return s.epoch.Load() }

// Calls counts the commits, reads, checkpoints and beats that were sent.
func (s *Seat) Calls() int64 { return s.calls.Load() }

// Close gives the seat up, so that the next holder need not wait.
func (s *Seat) Close() error { return s.close() }

func (s *Seat) shutDown() error {
	held := s.Err() == nil && s.epoch.Load() != 0
	s.end(kv.ErrClosed)
	s.beating.Wait()
	if held {
		ctx, cancel := context.WithTimeout(context.Background(), s.patience())
		defer cancel()
		// If this fails, the lease runs out.
		_, _ = s.writes.Exec(ctx, `UPDATE seats SET holder = coalesce($2, ''), beats = beats + 1 WHERE seat = 1 AND epoch = $1`,
			s.epoch.Load(), s.successor.Load())
	}
	s.writes.Close()
	s.reads.Close()
	return nil
}
