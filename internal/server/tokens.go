package server

import (
	"context"
	"path/filepath"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/report"
)

func (s *Server) openTokens() (err error) {
	var agree func(string) (string, error)
	if s.shared != nil {
		agree = s.shareSecret
	}
	if s.tokens, err = access.Open(filepath.Dir(s.config.TokenPath()), s.Namespace, agree); err != nil {
		return err
	}
	s.Token = s.tokens.Token(access.Admin)
	if s.follower != nil { // it needed its peers to get this far
		return nil
	}
	return s.listPeers(s.tokens.Token(access.Server))
}

// tokenAdmin carries out the commands on tokens.
type tokenAdmin struct {
	*access.Keyring
	server *Server
}

func (t tokenAdmin) Rotate(ctx context.Context, role access.Role, overlap time.Duration) (report.Token, error) {
	return t.everywhere(ctx, func() (report.Token, error) { return t.Keyring.Rotate(role, overlap) })
}

func (t tokenAdmin) Revoke(ctx context.Context, role access.Role) (report.Token, error) {
	return t.everywhere(ctx, func() (report.Token, error) { return t.Keyring.Revoke(role) })
}

// everywhere makes a change at main, and names the groups that have not taken it.
func (t tokenAdmin) everywhere(ctx context.Context, change func() (report.Token, error)) (report.Token, error) {
	if t.server.follower != nil {
		return report.Token{}, fleet.ErrNotMain
	}
	token, err := change()
	if err == nil {
		token.Warnings = append(token.Warnings, t.server.spread(ctx)...)
	}
	return token, err
}
