package server

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/api"
	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/fleet"
	"github.com/terracefs/terrace/internal/report"
)

func (s *Server) loadCertificates() (err error) {
	if s.apiCert, err = certs.Load(s.config.API.CertFile, s.config.API.KeyFile, s.log); err == nil {
		err = s.trust().Check()
	}
	if err != nil {
		return fmt.Errorf("api: %w", err)
	}
	if s.s3Cert, err = certs.Load(s.config.S3.CertFile, s.config.S3.KeyFile, s.log); err != nil {
		return fmt.Errorf("s3: %w", err)
	}
	return nil
}

// trust is how this server knows the others.
func (s *Server) trust() certs.Trust { return certs.Trust{CAFile: s.config.API.CAFile} }

func (s *Server) certificateWarnings() []string {
	if s.config.API.TLS == s.config.S3.TLS {
		return s.apiCert.Warnings()
	}
	return append(s.apiCert.Warnings(), s.s3Cert.Warnings()...)
}

func (s *Server) openTokens() (err error) {
	var agree func(string) (string, error)
	if s.shared != nil {
		agree = s.shareSecret
	}
	if s.tokens, err = access.Open(filepath.Dir(s.config.TokenPath()), s.Namespace, agree); err != nil {
		return err
	}
	s.Token = s.tokens.Token(access.Admin)
	return nil
}

func (s *Server) apiOptions() api.Options {
	return api.Options{Relay: s.relay, Tokens: tokenAdmin{s.tokens, s}, History: s.history, Metrics: s.metrics()}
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
