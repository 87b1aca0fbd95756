package api

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/certs"
	"github.com/terracefs/terrace/internal/report"
)

// Transport is for calling an mds, by http or https. It uses no proxy, so that a token goes to the mds alone.
func Transport(trust certs.Trust) *http.Transport {
	dialer := &net.Dialer{Timeout: 5 * time.Second}
	return &http.Transport{
		DialContext: dialer.DialContext,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := trust.Dial(ctx, dialer, network, address)
			if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && string(header.RecordHeader[:]) == "HTTP/" {
				err = errors.New("it does not use TLS; write http://, or give it api.cert_file and api.key_file")
			}
			return conn, err
		},
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
	}
}

// baseURL takes a URL or a HOST:PORT.
func baseURL(address string) (string, error) {
	base := address
	if !strings.Contains(base, "://") {
		base = "http://" + base
	}
	switch u, err := url.Parse(base); {
	case strings.ContainsAny(base, "@?#"): // and so perhaps a secret, which must not be quoted
		return "", report.BadInput("the address of an mds has no user, password or query; write one such as http://mds:7049")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", report.BadInput("%q is not the address of an mds; write one such as http://mds:7049", address)
	}
	return strings.TrimRight(base, "/"), nil
}

// wantsTLS is how net/http answers plain HTTP on a TLS port.
const wantsTLS = "Client sent an HTTP request to an HTTPS server"

func (c *Client) errWantsTLS() error {
	return fmt.Errorf("the mds at %s uses TLS; write https://%s (the token has just been sent unencrypted)", c.base, strings.TrimPrefix(c.base, "http://"))
}
