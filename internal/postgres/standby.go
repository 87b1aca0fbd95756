package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// announce lets the holder see that this standby waits. Nothing's safety rests on that, so a failure
// must not get in the way of a takeover.
func (s *Seat) announce(ctx context.Context, conn *pgx.Conn, w *watch) {
	if !s.opts.Standby || time.Since(w.announced) < s.opts.Lease/5 {
		return
	}
	_, err := conn.Exec(ctx, `WITH gone AS (DELETE FROM standbys WHERE until < now() - interval '1 hour' AND holder <> $1)
		INSERT INTO standbys VALUES ($1, $2, now() + $3::interval)
		ON CONFLICT (holder) DO UPDATE SET application = excluded.application, until = excluded.until`,
		s.opts.Holder, s.application()+s.session, s.opts.Lease)
	if err == nil {
		w.announced = time.Now()
	}
}

// Standbys returns the names of those who wait for the seat, in order. One that has ended drops out
// at once, and one that has fallen silent after its lease.
func (s *Seat) Standbys(ctx context.Context) (holders []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout+s.patience())
	defer cancel()
	err = use(ctx, s.reads, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, `SELECT holder FROM standbys WHERE holder <> $1 AND until > now()
			AND application IN (SELECT application_name FROM pg_stat_activity) ORDER BY holder`, s.opts.Holder)
		holders, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("PostgreSQL: %w", err)
	}
	return holders, nil
}

// Reserve has Close leave the seat in a standby's name. To the others, that is a holder like any other,
// whom they replace if it stays silent for a lease. It reports false if the seat is reserved already.
func (s *Seat) Reserve(holder string) bool { return s.successor.CompareAndSwap(nil, &holder) }
