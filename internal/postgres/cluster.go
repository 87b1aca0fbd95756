package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Membership is what the servers of one cluster have in common.
type Membership struct {
	// Cluster is the namespace's id.
	Cluster string `json:"cluster"`
	// Token is the secret by which they know each other.
	Token string `json:"token"`
}

// ReadMembership returns what the main group has recorded in a database, without taking a seat.
// It is empty until that group has first been served.
func ReadMembership(ctx context.Context, url string) (m Membership, err error) {
	err = visit(ctx, url, "", func(ctx context.Context, conn *pgx.Conn) error {
		if err := checkFormat(ctx, conn); err != nil {
			return err
		}
		return conn.QueryRow(ctx, `SELECT id, token FROM cluster WHERE id <> '' AND token <> ''`).Scan(&m.Cluster, &m.Token)
	})
	return m, err
}

// visit makes one short call to a group's schema. If that or the row is not there, it is no error.
func visit(ctx context.Context, url, group string, fn func(context.Context, *pgx.Conn) error) error {
	c, err := parse(url, group)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*connectTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, c.ConnConfig)
	if err == nil {
		err = errors.Join(fn(ctx, conn), conn.Close(ctx))
	}
	const undefinedTable = "42P01"
	if pg, ok := errors.AsType[*pgconn.PgError](err); err == nil || ok && pg.Code == undefinedTable || errors.Is(err, pgx.ErrNoRows) {
		return nil
	}
	return fmt.Errorf("PostgreSQL: %w", err)
}

// Join records which cluster the metadata belongs to.
func (s *Seat) Join(cluster string) error {
	return s.retry(s.writes, s.patience(), func(ctx context.Context, conn *pgx.Conn) error {
		return s.change(ctx, conn, `UPDATE cluster SET id = $2`+whileHeld, cluster)
	})
}
