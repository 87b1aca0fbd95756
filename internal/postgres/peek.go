package postgres

import (
	"context"
	"errors"
	"iter"

	"github.com/jackc/pgx/v5"

	"github.com/terracefs/terrace/internal/kv"
)

// Groups lists the groups other than main that have a schema in a database.
func Groups(ctx context.Context, url string) (names []string, err error) {
	err = visit(ctx, url, "", func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, `SELECT substr(nspname, length($1::text) + 1) FROM pg_namespace WHERE starts_with(nspname, $1)`, "terrace_")
		names, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return names, err
}

// Peek shows fn, for a few seconds, a group's metadata as it is at one moment. It takes no seat, so an mds may be
// serving. It does not call fn if the group has no metadata of that cluster there.
func Peek(ctx context.Context, url, group, cluster string, fn func(kv.Reader) error) error {
	return visit(ctx, url, group, func(ctx context.Context, conn *pgx.Conn) error {
		if _, err := conn.Exec(ctx, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`); err != nil {
			return err
		}
		if err := checkFormat(ctx, conn); err != nil {
			return err
		}
		st, err := look(ctx, conn)
		if err != nil || st.Cluster != cluster || st.Committed == 0 {
			return err
		}
		store, err := kv.OpenRemote(glimpse{ctx, conn, st}, kv.RemoteOptions{})
		if err != nil {
			return err
		}
		return errors.Join(store.View(fn), store.Close())
	})
}

// glimpse is a kv.Database in a transaction that only reads.
type glimpse struct {
	ctx  context.Context
	conn *pgx.Conn
	at   Standing
}

func (g glimpse) Log() (commits [][]byte, last int64, err error) {
	commits, err = readLog(g.ctx, g.conn, g.at.checkpointed+1, g.at.Committed)
	return commits, g.at.Committed, err
}

func (g glimpse) Read(table kv.Table, key []byte, rows int) (kv.Run, error) {
	return read(g.ctx, g.conn, 0, table, key, rows)
}

func (g glimpse) Pin() (kv.Source, func(), error)        { return g, func() {}, nil }
func (glimpse) Hold() error                              { return nil }
func (glimpse) Close() error                             { return nil }
func (glimpse) Append(int64, []byte) error               { return errors.ErrUnsupported }
func (glimpse) Checkpoint(int64, iter.Seq[kv.Row]) error { return errors.ErrUnsupported }
