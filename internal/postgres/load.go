package postgres

import (
	"context"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/terracefs/terrace/internal/kv"
)

// Load replaces all the metadata in one transaction, which reads it back before it commits, and counts
// the rows. Commit numbers jump past seen and to the clock, so no mds takes the result for a step back.
// No kv.Remote may be using the seat.
func (s *Seat) Load(ctx context.Context, from kv.Reader, state State, seen int64) (rows int64, err error) {
	sent, number := kv.NewDigest(), max(s.committed.Load()+1, seen+1, time.Now().UnixMicro())
	err = use(ctx, s.writes, func(ctx context.Context, conn *pgx.Conn) error {
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, `TRUNCATE records, log`); err != nil {
				return err
			}
			if err := copyIn(ctx, tx, from, sent); err != nil {
				return err
			}
			if err := readBack(ctx, tx, sent); err != nil {
				return err
			}
			if _, err := tx.Exec(ctx, `UPDATE cluster SET state = $1`, state); err != nil {
				return err
			}
			return s.change(ctx, conn, `UPDATE seats SET committed = $2, checkpointed = $2 WHERE seat = 1 AND epoch = $1`, number)
		})
	})
	if err == nil {
		s.committed.Store(number)
		s.checkpointed.Store(number)
	}
	return sent.Rows, err
}

func copyIn(ctx context.Context, tx pgx.Tx, from kv.Reader, sent *kv.Digest) error {
	next, stop := iter.Pull(kv.Rows(from))
	defer stop()
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"records"}, []string{"space", "key", "value"}, pgx.CopyFromFunc(func() ([]any, error) {
		row, ok := next()
		if !ok {
			return nil, nil
		}
		sent.Add(row)
		return []any{int16(row.Table), row.Key, row.Value}, nil
	}))
	return err
}

func readBack(ctx context.Context, tx pgx.Tx, sent *kv.Digest) error {
	stored := kv.NewDigest()
	var row kv.Row
	var space int16
	rows, _ := tx.Query(ctx, `SELECT space, key, value FROM records ORDER BY space, key`)
	_, err := pgx.ForEachRow(rows, []any{&space, &row.Key, &row.Value}, func() error {
		row.Table = kv.Table(space)
		stored.Add(row)
		return nil
	})
	if err != nil {
		return err
	}
	return sent.Verify(stored)
}

// whileHeld ends a statement on the cluster's row.
const whileHeld = ` WHERE EXISTS (SELECT FROM seats WHERE seat = 1 AND epoch = $1 FOR SHARE)`

// Arrive lets the metadata be served from now on.
func (s *Seat) Arrive() error { return s.setState(Live, "") }

// Leave forbids serving the metadata, and names the copy that takes its place.
func (s *Seat) Leave(heir string) error { return s.setState(Moved, heir) }

func (s *Seat) setState(state State, heir string) error {
	return s.retry(s.writes, s.patience(), func(ctx context.Context, conn *pgx.Conn) error {
		return s.change(ctx, conn, `UPDATE cluster SET state = $2, heir = $3`+whileHeld, state, heir)
	})
}

// Token returns the API's token, which every holder uses. If there is none yet, it stores the one offered.
func (s *Seat) Token(offered string) (token string, err error) {
	err = s.retry(s.writes, s.patience(), func(ctx context.Context, conn *pgx.Conn) error {
		if err := s.change(ctx, conn, `UPDATE cluster SET token = coalesce(nullif(token, ''), $2)`+whileHeld, offered); err != nil {
			return err
		}
		return conn.QueryRow(ctx, `SELECT token FROM cluster`).Scan(&token)
	})
	return token, err
}
