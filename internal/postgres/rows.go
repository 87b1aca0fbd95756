package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/terracefs/terrace/internal/kv"
)

// bulkPatience is how long a call of some megabytes may take at first.
const bulkPatience = 10 * time.Second

// Log implements kv.Database.
func (s *Seat) Log() (commits [][]byte, last int64, err error) {
	first, last := s.checkpointed.Load()+1, s.committed.Load()
	err = s.retry(s.reads, bulkPatience, func(ctx context.Context, conn *pgx.Conn) (err error) {
		commits, err = readLog(ctx, conn, first, last)
		return err
	})
	return commits, last, err
}

func readLog(ctx context.Context, conn *pgx.Conn, first, last int64) ([][]byte, error) {
	rows, _ := conn.Query(ctx, `SELECT changes FROM log WHERE number BETWEEN $1 AND $2 ORDER BY number`, first, last)
	commits, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
	if err == nil && int64(len(commits)) != last-first+1 {
		err = refuse("the log has %d of the commits %d to %d; see `mds restore --help`", len(commits), first, last)
	}
	return commits, err
}

// Append implements kv.Database. A repeat writes too, and so waits until the first is on the replicas.
func (s *Seat) Append(number int64, commit []byte) error {
	err := s.retry(s.writes, s.patience(), func(ctx context.Context, conn *pgx.Conn) error {
		return s.change(ctx, conn, `WITH held AS (
				UPDATE seats SET committed = $2 WHERE seat = 1 AND epoch = $1 AND committed IN ($2::bigint - 1, $2) RETURNING seat)
			INSERT INTO log SELECT $2, $3 FROM held
			ON CONFLICT (number) DO UPDATE SET number = excluded.number`, number, commit)
	})
	if err == nil {
		s.committed.Store(number)
	}
	return err
}

// Checkpoint implements kv.Database. It checks the epoch last, so that commits go on meanwhile.
func (s *Seat) Checkpoint(number int64, changes iter.Seq[kv.Row]) error {
	err := s.retry(s.writes, bulkPatience, func(ctx context.Context, conn *pgx.Conn) error {
		batch := batchOf(changes)
		batch.Queue(`DELETE FROM log WHERE number <= $1`, number)
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if err := tx.SendBatch(ctx, batch).Close(); err != nil {
				return err
			}
			return s.change(ctx, conn, `UPDATE seats SET checkpointed = $2 WHERE seat = 1 AND epoch = $1 AND checkpointed <= $2`, number)
		})
	})
	if err == nil {
		s.checkpointed.Store(number)
	}
	return err
}

// batchOf returns the statements that make changes, which come in order.
func batchOf(changes iter.Seq[kv.Row]) *pgx.Batch {
	var batch pgx.Batch
	var table kv.Table
	var deleted, keys, values [][]byte
	flush := func() {
		if len(deleted) > 0 {
			batch.Queue(`DELETE FROM records WHERE space = $1 AND key = ANY($2)`, int16(table), deleted)
		}
		if len(keys) > 0 {
			batch.Queue(`INSERT INTO records SELECT $1, * FROM unnest($2::bytea[], $3::bytea[])
				ON CONFLICT (space, key) DO UPDATE SET value = excluded.value`, int16(table), keys, values)
		}
		deleted, keys, values = nil, nil, nil
	}
	for row := range changes {
		if row.Table != table {
			flush()
			table = row.Table
		}
		if row.Value == nil {
			deleted = append(deleted, row.Key)
		} else {
			keys, values = append(keys, row.Key), append(values, row.Value)
		}
	}
	flush()
	return &batch
}

// Read implements kv.Database.
func (s *Seat) Read(table kv.Table, key []byte, rows int) (run kv.Run, err error) {
	err = s.retry(s.reads, s.patience(), func(ctx context.Context, conn *pgx.Conn) (err error) {
		run, err = read(ctx, conn, s.checkpointed.Load(), table, key, rows)
		return err
	})
	if err != nil {
		return run, err
	}
	return run, s.Hold() // or they might be a later holder's rows
}

// read looks back a little as well, so that the run has the whole gap in which an absent key lies.
// It refuses a server that lacks a checkpoint, as a former primary that is still running would.
func read(ctx context.Context, conn *pgx.Conn, checkpoint int64, table kv.Table, key []byte, ahead int) (run kv.Run, err error) {
	const behind = 8
	var batch pgx.Batch
	var found int64
	batch.Queue(`SELECT checkpointed FROM seats WHERE seat = 1`).QueryRow(func(r pgx.Row) error { return r.Scan(&found) })
	batch.Queue(`(SELECT key, value FROM records WHERE space = $1 AND key < $2 ORDER BY key DESC LIMIT $3)
		UNION ALL (SELECT key, value FROM records WHERE space = $1 AND key >= $2 ORDER BY key LIMIT $4)`,
		int16(table), append([]byte{}, key...), behind, ahead+1,
	).Query(func(rows pgx.Rows) error {
		row := kv.Row{Table: table}
		_, err := pgx.ForEachRow(rows, []any{&row.Key, &row.Value}, func() error {
			run.Rows = append(run.Rows, row) // each scan makes new slices
			return nil
		})
		return err
	})
	if err = conn.SendBatch(ctx, &batch).Close(); err == nil && found < checkpoint {
		err = errors.Join(errors.New("a server is behind"), conn.Close(ctx)) // the next connection settles why
	}
	slices.SortFunc(run.Rows, func(a, b kv.Row) int { return bytes.Compare(a.Key, b.Key) })
	below, _ := slices.BinarySearchFunc(run.Rows, key, func(r kv.Row, key []byte) int { return bytes.Compare(r.Key, key) })
	if below == behind {
		run.Low = run.Rows[0].Key
	}
	if end := below + ahead; end < len(run.Rows) {
		run.High, run.Rows = run.Rows[end].Key, run.Rows[:end]
	}
	return run, err
}

// pinned is a transaction that goes on seeing the rows as they were.
type pinned struct {
	seat *Seat
	mu   sync.Mutex
	conn *pgx.Conn
}

// Pin implements kv.Database.
func (s *Seat) Pin() (kv.Source, func(), error) {
	p := &pinned{seat: s}
	err := s.retry(s.reads, s.patience(), func(ctx context.Context, _ *pgx.Conn) error {
		c, err := pgx.ConnectConfig(ctx, s.reads.Config().ConnConfig) // it may be kept for hours
		if err != nil {
			return err
		}
		if _, err = c.Exec(ctx, `SET idle_in_transaction_session_timeout = 0; BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`); err == nil {
			err = s.verify(ctx, c) // the first query fixes what it sees
		}
		if p.conn = c; err != nil {
			p.close()
		}
		return err
	})
	return p, p.close, err
}

func (p *pinned) close() {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	_ = p.conn.Close(ctx) // it has changed nothing
}

func (p *pinned) Read(table kv.Table, key []byte, rows int) (kv.Run, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, cancel := context.WithTimeout(p.seat.ctx, time.Minute)
	defer cancel()
	p.seat.calls.Add(1)
	run, err := read(ctx, p.conn, 0, table, key, rows)
	if err != nil {
		err = stopped{errors.Join(p.seat.Err(), fmt.Errorf("a long read lost its connection to PostgreSQL; try again: %w", err))}
	}
	return run, err
}
