package s3gateway

import (
	"strings"

	"github.com/terracefs/terrace/internal/door"
)

// misdirected is the error for a bucket of another group. It gets S3's own answer to a request at the
// wrong endpoint. That has no Location: a client that followed one would send a signature for this host.
type misdirected struct {
	bucket, endpoint string
}

func (g *Gateway) misdirect(e *door.Elsewhere) *misdirected {
	if at, known := g.Endpoints[e.Share]; known {
		return &misdirected{e.Share, at.String()}
	}
	return &misdirected{e.Share, e.Addr.String()}
}

func (m *misdirected) Error() string { return m.Unwrap().Error() }

func (m *misdirected) Unwrap() error {
	return permanentRedirect.because("another server has the bucket %s; use the endpoint %s.", m.bucket, m.endpoint)
}

// region returns the one that the request was signed for.
func (s signer) region() string { return strings.Split(s.scope, "/")[1] }
