package server

import (
	"fmt"

	"github.com/terracefs/terrace/internal/certs"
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
