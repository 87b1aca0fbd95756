package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

const nobody = 65534

// PostgresServer is a running PostgreSQL, which trusts the user terrace.
type PostgresServer struct {
	// Address is HOST:PORT.
	Address string

	t            testing.TB
	ip, bin, dir string
	process      *Process
	databases    atomic.Int64
}

// Postgres starts Debian's PostgreSQL. Each setting is NAME=VALUE.
func Postgres(t testing.TB, settings ...string) *PostgresServer {
	t.Helper()
	return PostgresAt(t, loopback, settings...)
}

// PostgresAt is Postgres listening at the given IP address, and trusting its network.
func PostgresAt(t testing.TB, ip string, settings ...string) *PostgresServer {
	t.Helper()
	p := newPostgres(t, ip)
	p.run("initdb", "--no-sync", "--no-locale", "--auth=trust", "--username=terrace", "--pgdata=data")
	if err := os.WriteFile(filepath.Join(p.dir, "data", "pg_hba.conf"), []byte("host all,replication terrace samenet trust\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	p.Start(settings...)
	return p
}

// HasPostgres reports whether PostgreSQL is installed.
func HasPostgres() bool { return postgresPrograms() != "" }

func postgresPrograms() string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

func newPostgres(t testing.TB, ip string) *PostgresServer {
	t.Helper()
	if !HasPostgres() {
		Skip(t, "PostgreSQL is not installed; `make test` installs it")
	}
	dir, err := os.MkdirTemp("", "postgres") // another user cannot enter t.TempDir
	if err == nil && os.Geteuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err != nil {
		t.Fatal(err)
	}
	p := &PostgresServer{t: t, ip: ip, bin: postgresPrograms(), dir: dir}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of PostgreSQL's log:\n%s", Tail(filepath.Join(dir, "log"), 10))
		}
		_ = os.RemoveAll(dir)
	})
	return p
}

// command runs as nobody in place of root, whom PostgreSQL refuses.
func (p *PostgresServer) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.bin, name), args...)
	cmd.Dir, cmd.Env = p.dir, []string{"LC_ALL=C"}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	return cmd
}

func (p *PostgresServer) run(name string, args ...string) {
	p.t.Helper()
	if out, err := p.command(name, args...).CombinedOutput(); err != nil {
		p.t.Fatalf("%s: %v\n%s", name, err, out)
	}
}

// Start starts a server that is not running, at the address that it had.
func (p *PostgresServer) Start(settings ...string) {
	p.t.Helper()
	fresh := p.Address == ""
	for range 3 { // another process may take the port
		if fresh {
			p.Address = net.JoinHostPort(p.ip, strconv.Itoa(FreePort(p.t, p.ip)))
		}
		_, port, _ := net.SplitHostPort(p.Address)
		args := []string{"-D", "data", "-h", p.ip, "-p", port, "-k", "", "-c", "dynamic_shared_memory_type=mmap"}
		for _, setting := range settings {
			args = append(args, "-c", setting)
		}
		p.process = StartLogged(p.t, p.command("postgres", args...), filepath.Join(p.dir, "log"))
		p.t.Cleanup(p.Crash)
		Eventually(p.t, "PostgreSQL to start", func() bool {
			_, err := Query(p.URL("postgres"), "SELECT 1")
			return err == nil || p.process.Exited()
		})
		if !p.process.Exited() {
			return
		}
	}
	p.t.Fatal("PostgreSQL exits as soon as it starts")
}

// Crash ends the server and its children with no checkpoint.
func (p *PostgresServer) Crash() {
	p.process.Signal(syscall.SIGQUIT)
	p.process.Wait()
}

// URL returns that of a database.
func (p *PostgresServer) URL(database string) string {
	return fmt.Sprintf("postgres://terrace@%s/%s?sslmode=disable", p.Address, database)
}

// NewDatabase returns the URL of an empty database.
func (p *PostgresServer) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("db", p.databases.Add(1))
	if _, err := Query(p.URL("postgres"), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return p.URL(name)
}

// SQL is Query in the database postgres, and must succeed.
func (p *PostgresServer) SQL(sql string) string {
	p.t.Helper()
	value, err := Query(p.URL("postgres"), sql)
	if err != nil {
		p.t.Fatal(err)
	}
	return value
}

// Replica starts a synchronous replica. `SELECT pg_promote()` makes it a primary.
func (p *PostgresServer) Replica() *PostgresServer {
	p.t.Helper()
	r := newPostgres(p.t, p.ip)
	r.run("pg_basebackup", "--dbname="+p.URL("postgres"), "--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	r.Start("wal_receiver_status_interval=1") // it counts as synchronous only after a report
	p.SQL("ALTER SYSTEM SET synchronous_standby_names = '*'")
	p.SQL("SELECT pg_reload_conf()")
	Eventually(p.t, "the replica to be synchronous", func() bool { return p.SQL("SELECT sync_state FROM pg_stat_replication") == "sync" })
	return r
}

// Query runs statements in the database at a URL, and returns the first value of the last one's result.
func Query(url, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}
