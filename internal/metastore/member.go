package metastore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/kv"
	"github.com/terracefs/terrace/internal/nap"
	"github.com/terracefs/terrace/internal/postgres"
)

var errNoMain = errors.New("the group main has never been served; start it first")

// member is what a group other than main knows of its cluster. For main, it is empty.
type member struct {
	postgres.Membership
	file string // a copy, for when main's database is away
	kept bool
}

// readMember asks main's database, and falls back on what that last said.
func readMember(ctx context.Context, c *config.Config) (*member, error) {
	m := &member{file: filepath.Join(c.Data, "main.json"), kept: true}
	if c.GroupName() == config.MainGroup {
		return m, nil
	}
	if text, err := os.ReadFile(m.file); err != nil || json.Unmarshal(text, &m.Membership) != nil {
		m.Membership = postgres.Membership{}
	}
	main, _ := c.Group(config.MainGroup)
	switch now, err := postgres.ReadMembership(ctx, string(main.Store)); {
	case err == nil && now.Cluster != "":
		m.Membership, m.kept = now, now == m.Membership
	case m.Cluster != "" && !errors.Is(err, kv.ErrNewer):
	case err != nil:
		return nil, fmt.Errorf("read the cluster's id from the database of the group main: %w", err)
	default:
		return nil, errNoMain
	}
	return m, nil
}

// awaitMember is readMember for a first start, which may come before main's.
func awaitMember(ctx context.Context, c *config.Config, log *slog.Logger) (*member, error) {
	const mostPause = time.Second
	for pause, said := 20*time.Millisecond, false; ctx.Err() == nil; pause, said = min(2*pause, mostPause), true {
		m, err := readMember(ctx, c)
		if err == nil || postgres.Lasting(err) {
			return m, err
		}
		if !said {
			log.Info("waiting for the group main", "reason", err)
		}
		nap.Sleep(ctx, pause)
	}
	return nil, ctx.Err()
}

// admit refuses the metadata of another cluster's group of the same name.
func (m *member) admit(st postgres.Standing) error {
	if m.Cluster != "" && st.Cluster != "" && st.Cluster != m.Cluster {
		return fmt.Errorf("this group's metadata there is of the cluster %s, and the group main is of %s; correct `store`", st.Cluster, m.Cluster)
	}
	if m.kept {
		return nil
	}
	m.kept = true
	return datadir.WriteFile(m.file, func(f *os.File) error { return json.NewEncoder(f).Encode(m.Membership) })
}

// join marks a seat's metadata as this cluster's.
func (m *member) join(seat *postgres.Seat) error {
	if m.Cluster == "" || seat.Before.Cluster == m.Cluster {
		return nil
	}
	if err := seat.Join(m.Cluster); err != nil {
		return errors.Join(err, seat.Close())
	}
	return nil
}
