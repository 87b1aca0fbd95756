package config

import "github.com/terracefs/terrace/internal/yamlfile"

// TLS names a listener's certificate and key. Both are set, or neither.
type TLS struct{ CertFile, KeyFile string }

// Scheme is that of the listener's URLs.
func (t TLS) Scheme() string {
	if t.CertFile == "" {
		return "http"
	}
	return "https"
}

func (p *parser) api(n *yamlfile.Node) {
	a := &p.config.API
	p.withTLS(n, &a.TLS, yamlfile.Keys{"listen": p.listen(&a.Listen, apiPort), "ca_file": yamlfile.Into(&a.CAFile, p.path)})
}

// withTLS reads a section that has cert_file and key_file beside its other keys.
func (p *parser) withTLS(n *yamlfile.Node, t *TLS, keys yamlfile.Keys, required ...string) {
	keys["cert_file"], keys["key_file"] = yamlfile.Into(&t.CertFile, p.path), yamlfile.Into(&t.KeyFile, p.path)
	if n.Fields(keys, required...); (t.CertFile == "") != (t.KeyFile == "") {
		n.Failf("TLS needs both cert_file and key_file")
	}
}
