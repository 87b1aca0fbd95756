package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/nap"
)

// application starts the names of the connections to this group's schema, and to no other's.
func (s *Seat) application() string { return "terrace mds " + cmp.Or(s.opts.Group, mainGroup) + " " }

// lease is a time in which nobody else takes the seat. No two clocks are compared: the holder counts
// from before it sent a beat, and others from after they saw it.
type lease struct {
	until   time.Time
	renewed chan struct{}
}

func (s *Seat) renew(sent time.Time) {
	// The rest of the lease is for clocks that run apart, and for calls that have just passed Hold.
	if old := s.lease.Swap(&lease{sent.Add(s.opts.Lease * 3 / 4), make(chan struct{})}); old != nil {
		close(old.renewed)
	}
}

// Holds reports whether the lease runs.
func (s *Seat) Holds() bool { return s.ctx.Err() == nil && time.Until(s.lease.Load().until) > 0 }

// Hold implements kv.Database.
func (s *Seat) Hold() error { return s.HoldContext(context.Background()) }

// HoldContext returns at once while the lease runs, and otherwise when it is renewed, or the seat or ctx ends.
func (s *Seat) HoldContext(ctx context.Context) error {
	for s.ctx.Err() == nil {
		l := s.lease.Load()
		if time.Until(l.until) > 0 {
			return nil
		}
		select {
		case <-l.renewed:
		case <-s.ctx.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.Err()
}

func (s *Seat) beat() {
	for nap.Sleep(s.ctx, s.opts.Lease/5); s.ctx.Err() == nil; nap.Sleep(s.ctx, s.opts.Lease/5) {
		var sent time.Time
		err := s.retry(s.writes, s.patience(), func(ctx context.Context, conn *pgx.Conn) error {
			sent = time.Now()
			return s.change(ctx, conn, `UPDATE seats SET beats = beats + 1 WHERE seat = 1 AND epoch = $1`)
		})
		if err == nil {
			s.renew(sent)
		}
	}
}

// giveUpAfter ends the seat once ctx has ended and the database is silent, so that the mds can stop.
func (s *Seat) giveUpAfter(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-s.ctx.Done():
	}
	for ; s.ctx.Err() == nil; nap.Sleep(s.ctx, s.opts.Lease/20) {
		if !s.Holds() {
			s.end(fmt.Errorf("%w: PostgreSQL does not answer", kv.ErrClosed))
		}
	}
}

// watch is what a standby has seen of the holder.
type watch struct {
	last      Standing
	since     time.Time // from when the holder has been silent, and the database not; or zero
	occupied  bool
	announced time.Time
}

// await takes the seat.
func (s *Seat) await(ctx context.Context) error {
	var w watch
	for ; ctx.Err() == nil; nap.Sleep(ctx, min(s.opts.Lease/20, time.Second/4)) {
		attempt, cancel := context.WithTimeout(ctx, connectTimeout+2*s.patience())
		err := use(attempt, s.writes, func(ctx context.Context, conn *pgx.Conn) error { return s.try(ctx, conn, &w) })
		cancel()
		switch {
		case err == nil && s.lease.Load() != nil:
			s.epoch.Store(s.Before.Epoch + 1)
			s.committed.Store(s.Before.Committed)
			s.checkpointed.Store(s.Before.checkpointed)
			return nil
		case Lasting(err):
			return err
		case err != nil && ctx.Err() == nil:
			s.noteTrouble(err)
			s.lease.Store(nil)
			w.since = time.Time{} // the holder could not beat either
		}
	}
	return ctx.Err()
}

// try takes the seat if it can be had.
func (s *Seat) try(ctx context.Context, conn *pgx.Conn, w *watch) error {
	// The holder may upgrade the metadata while this one waits. If it does so after the look, seize fails.
	st, err := look(ctx, conn)
	if err := cmp.Or(checkFormat(ctx, conn), err); err != nil {
		return err
	}
	if s.opts.Inspect != nil {
		if err := s.opts.Inspect(st); err != nil {
			return refusal{err}
		}
	}
	free := st.Holder == "" || st.Holder == s.opts.Holder
	if !free {
		s.announce(ctx, conn, w)
	}
	if moved := st.Epoch != w.last.Epoch || st.beats != w.last.beats; moved || w.since.IsZero() {
		if !free && !w.since.IsZero() && !w.occupied && s.opts.Occupied != nil {
			if err := s.opts.Occupied(st); err != nil {
				return refusal{err}
			}
			w.occupied = true
		}
		w.last, w.since = st, time.Now()
	}
	if !free && time.Since(w.since) < time.Duration(st.leaseMillis)*time.Millisecond {
		return nil
	}
	return s.seize(ctx, conn, st)
}

// seize takes the seat, unless something has changed since the look at it.
func (s *Seat) seize(ctx context.Context, conn *pgx.Conn, st Standing) error {
	if st.Holder != "" {
		// A frozen holder may have locks. They would time out, so a failure here only costs time.
		_, _ = conn.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE datname = current_database() AND usename = current_user AND state <> 'idle'
			AND starts_with(application_name, $1) AND application_name <> $1 || $2`, s.application(), s.session)
	}
	sent := time.Now()
	err := conn.QueryRow(ctx, `UPDATE seats SET epoch = epoch + 1, holder = $4, lease_ms = $5
		WHERE seat = 1 AND epoch = $1 AND beats = $2 AND committed = $3 RETURNING checkpointed`,
		st.Epoch, st.beats, st.Committed, s.opts.Holder, s.opts.Lease.Milliseconds()).Scan(&st.checkpointed)
	if err == nil {
		s.Before = st
		s.renew(sent)
	} else if errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return err
}
