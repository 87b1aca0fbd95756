// Package certs reads the files that TLS needs, and follows them as they are renewed.
package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"
)

// Pair is a server's certificate and key. A nil Pair stands for plain HTTP.
type Pair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu        sync.Mutex
	cert, key []byte // as last read
	good      *tls.Certificate
	failure   error
}

// Load reads two PEM files, or returns nil if neither is named.
func Load(certFile, keyFile string, log *slog.Logger) (*Pair, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil //nolint:nilnil // see Pair
	}
	p := &Pair{certFile: certFile, keyFile: keyFile, log: log}
	if err := p.read(); err != nil {
		return nil, err
	}
	return p, nil
}

// read compares contents, since a renewal may keep the size and the time. That costs less than a handshake.
func (p *Pair) read() error {
	cert, certErr := os.ReadFile(p.certFile)
	key, keyErr := os.ReadFile(p.keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return fmt.Errorf("read the certificate and its key: %w", err)
	}
	if p.good != nil && bytes.Equal(cert, p.cert) && bytes.Equal(key, p.key) {
		return nil
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return fmt.Errorf("%s and %s are not a certificate and its key, in PEM with no passphrase: %w", p.certFile, p.keyFile, err)
	}
	if p.good != nil {
		p.log.Info("using a new certificate", "file", p.certFile, "expires", pair.Leaf.NotAfter)
	}
	p.cert, p.key, p.good = cert, key, &pair
	return nil
}

// current returns the last good certificate, and what is wrong with the files. They are replaced one at a time.
func (p *Pair) current() (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err := p.read()
	if err != nil && p.failure == nil {
		p.log.Warn("the certificate in use stays in use", "error", err)
	}
	p.failure = err
	return p.good, err
}

// Listener puts TLS on a listener.
func (p *Pair) Listener(l net.Listener) net.Listener {
	if p == nil {
		return l
	}
	return tls.NewListener(l, &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			cert, _ := p.current()
			return cert, nil
		},
	})
}

// Warnings says if the files cannot be used, or the certificate is near its end.
func (p *Pair) Warnings() (warnings []string) {
	if p == nil {
		return nil
	}
	cert, err := p.current()
	if err != nil {
		warnings = append(warnings, fmt.Sprint("an earlier certificate is still in use: ", err))
	}
	// Renewal is usual when a third of a certificate's life is left.
	leaf := cert.Leaf
	if time.Until(leaf.NotAfter) < min(14*24*time.Hour, leaf.NotAfter.Sub(leaf.NotBefore)/6) {
		warnings = append(warnings, fmt.Sprintf("the certificate in %s is valid only until %s; replace it, which needs no restart",
			p.certFile, leaf.NotAfter.UTC().Format(time.RFC3339)))
	}
	return warnings
}

// Trust is how a caller knows a server. The zero Trust goes by the system's authorities and the name that is dialled.
type Trust struct {
	// CAFile holds the only authorities to believe. It is read for each connection.
	CAFile string
	// Name is expected in the certificate, in place of the name that is dialled.
	Name string
}

// Check reports a CAFile that cannot be used.
func (t Trust) Check() error {
	_, err := t.roots()
	return err
}

func (t Trust) roots() (pool *x509.CertPool, err error) {
	if t.CAFile == "" {
		return pool, nil // the system's
	}
	text, err := os.ReadFile(t.CAFile)
	if err != nil {
		return nil, fmt.Errorf("read the CA file: %w", err)
	}
	if pool = x509.NewCertPool(); !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("the CA file %s holds no certificate in PEM", t.CAFile)
	}
	return pool, nil
}

// Dial connects by TLS.
func (t Trust) Dial(ctx context.Context, dialer *net.Dialer, network, address string) (net.Conn, error) {
	roots, err := t.roots()
	if err != nil {
		return nil, err
	}
	secure := tls.Dialer{NetDialer: dialer, Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots, ServerName: t.Name}}
	conn, err := secure.DialContext(ctx, network, address)
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		err = fmt.Errorf("%w; name the authority's certificate in TERRACE_CA_FILE, or in api.ca_file", err)
	}
	return conn, err
}

// NameFor returns the name to expect of the certificate in a file when its server is called at host, which is
// "" if it lists that. It lets the server's own machine use an address, such as loopback, that it does not list.
func NameFor(certFile, host string) string {
	text, _ := os.ReadFile(certFile) // without it, the host must be listed
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		switch cert, err := x509.ParseCertificate(block.Bytes); {
		case err != nil: // the key may be in the same file
		case cert.VerifyHostname(host) == nil:
			return ""
		case len(cert.DNSNames) > 0:
			return strings.Replace(cert.DNSNames[0], "*", "mds", 1)
		case len(cert.IPAddresses) > 0:
			return cert.IPAddresses[0].String()
		}
	}
	return ""
}
