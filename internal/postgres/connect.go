// Package postgres keeps the metadata in PostgreSQL, as a kv.Database, and decides which mds serves it.
//
// An mds holds a seat under an epoch, which every write checks, and a lease, without which it
// does not answer. Every write can be sent twice, so a call whose outcome is unknown is simply repeated.
package postgres

import (
	"context"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/terracefs/terrace/internal/kv"
)

const (
	mainGroup      = "main"
	connectTimeout = 2 * time.Second
	// unreplicated marks a connection whose commit was let go before the synchronous replica had it.
	unreplicated = "unreplicated"
)

//go:embed schema.sql
var schema string

// refusal is an error that no retry will cure.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refuse(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// Lasting tells the errors of bad data, a wrong schema and damage from those that may pass.
func Lasting(err error) bool {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok && !errors.As(err, new(*pgconn.ConnectError)) {
		switch pg.Code[:min(2, len(pg.Code))] {
		case "22", "23", "3F", "42", "54", "XX":
			return true
		}
	}
	return errors.As(err, new(refusal))
}

// schemaOf returns a group's schema, quoted. The main group may be given as an empty name.
func schemaOf(group string) string {
	name := "terrace"
	if group != "" && group != mainGroup {
		name += "_" + group
	}
	return pgx.Identifier{name}.Sanitize()
}

// parse returns the settings for connections that see only a group's tables.
func parse(url, group string) (*pgxpool.Config, error) {
	c, err := pgxpool.ParseConfig(url)
	// A password with a stray / or @ in it ends up in these, which errors quote.
	if err != nil || strings.Contains(c.ConnConfig.Host+c.ConnConfig.Database, "@") {
		// pgx's error quotes the URL, and cannot always find the password in a bad one.
		return nil, refuse("store is not a valid PostgreSQL URL, or names a file that cannot be read; write postgres://USER@HOST:PORT/DATABASE, with %%XX for special characters")
	}
	conn := c.ConnConfig
	if conn.ConnectTimeout == 0 {
		conn.ConnectTimeout = connectTimeout
	}
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	conn.OnNotice = func(pg *pgconn.PgConn, n *pgconn.Notice) {
		if n.Routine == "SyncRepWaitForLSN" {
			pg.CustomData()[unreplicated] = true
		}
	}
	for name, value := range map[string]string{
		"statement_timeout": "0", "lock_timeout": "0", "default_transaction_isolation": "read committed",
		"client_min_messages": "warning", "search_path": schemaOf(group),
		// The locks of a transaction whose mds is cut off must not stay.
		"idle_in_transaction_session_timeout": "10s",
		// Plans are kept, and were perhaps made when the tables were empty.
		"enable_seqscan": "off", "enable_bitmapscan": "off", "jit": "off", "plan_cache_mode": "force_generic_plan",
	} {
		conn.RuntimeParams[name] = value
	}
	c.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	return c, nil
}

// insistOnDurability overrides a synchronous_commit that would not wait for the disk and the replicas.
func insistOnDurability(ctx context.Context, conn *pgx.Conn) error {
	var fsync bool
	err := conn.QueryRow(ctx, `SELECT current_setting('fsync')::boolean, set_config('synchronous_commit',
		CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false)`).Scan(&fsync, nil)
	if err == nil && !fsync {
		return refuse("PostgreSQL runs with fsync = off, so a power cut would lose files; turn it on")
	}
	return err
}

// use runs fn on one of a pool's connections.
func use(ctx context.Context, pool *pgxpool.Pool, fn func(context.Context, *pgx.Conn) error) error {
	return pool.AcquireFunc(ctx, func(c *pgxpool.Conn) error {
		notes := c.Conn().PgConn().CustomData()
		delete(notes, unreplicated)
		if err := fn(ctx, c.Conn()); err != nil || notes[unreplicated] == nil {
			return err
		}
		return errors.New("the wait for the synchronous replica was cancelled")
	})
}

// prepare gives up at once on a database that it cannot reach, as that is likely a mistake. It tries again
// if its connection is ended, which the mds that is taking over does to those it finds busy.
func (s *Seat) prepare(ctx context.Context) (err error) {
	const attempts, terminated = 5, "57P01"
	for range attempts {
		err = use(ctx, s.writes, s.createSchema)
		pg, _ := errors.AsType[*pgconn.PgError](err)
		unreachable := errors.As(err, new(*pgconn.ConnectError)) && (pg == nil || pg.Code != terminated)
		if err == nil || unreachable || Lasting(err) {
			break
		}
	}
	return err
}

func (s *Seat) createSchema(ctx context.Context, conn *pgx.Conn) error {
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('terrace'))`); err != nil {
			return err
		}
		var exists bool
		if err := tx.QueryRow(ctx, `SELECT to_regclass('cluster') IS NOT NULL`).Scan(&exists); err != nil {
			return err
		}
		if !exists {
			_, err := tx.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+schemaOf(s.opts.Group)+";\n"+schema)
			return err
		}
		return checkFormat(ctx, conn)
	})
}

// checkFormat reads the one column that every format has.
func checkFormat(ctx context.Context, conn *pgx.Conn) error {
	var found uint64
	if err := conn.QueryRow(ctx, `SELECT format FROM cluster`).Scan(&found); err != nil {
		return err
	}
	if err := kv.CheckFormat(found); err != nil {
		return refusal{err}
	}
	return nil
}
