package config

import (
	"errors"
	"strings"

	"github.com/terracefs/terrace/internal/yamlfile"
)

// StoreURL names a PostgreSQL database. It may hold a password, so it does not print.
type StoreURL string

func (StoreURL) String() string { return "postgres://..." }

func parseStore(text string) (StoreURL, error) {
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return "", errors.New("expected postgres://USER@HOST:PORT/DATABASE; without this key, the metadata is kept in the data folder")
	}
	if !strings.Contains(text, "?") && strings.Count(text, "/") > len("///") { // a database's name ends in no slash
		text = strings.TrimRight(text, "/")
	}
	return StoreURL(text), nil
}

// Failover configures what an mds does when it gains or loses the shares.
type Failover struct {
	// Hook is a program that is run with "up" or "down" to move the service address, or empty.
	Hook string
}

func (p *parser) failover(n *yamlfile.Node) {
	p.failoverAt = n
	n.Fields(yamlfile.Keys{"hook": yamlfile.Into(&p.config.Failover.Hook, p.path)}, "hook")
}

func (p *parser) checkFailover() {
	if p.failoverAt != nil && p.config.Store == "" {
		p.failoverAt.Failf("a standby needs the metadata in PostgreSQL; add `store`")
	}
}
