package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/terracefs/terrace/internal/yamlfile"
)

const (
	s3Port = "7050"
	// minSecret is short, but a signature lets anyone who sees it try secrets at leisure.
	minSecret = 8
)

// S3 configures the S3 gateway. It is off if Listen is empty.
type S3 struct {
	Listen string
	TLS
	Keys []S3Key
}

// S3Key is an access key, and the user for whom it acts.
type S3Key struct {
	ID string
	// SecretFile is read only by the server, since other commands may have no right to.
	SecretFile string
	UID, GID   uint32
	Umask      uint32
}

// Secret reads the key's secret. No error quotes it.
func (k S3Key) Secret() (string, error) {
	data, err := yamlfile.ReadFile(k.SecretFile)
	var secret string
	if err == nil {
		secret, err = yamlfile.Decode(data)
	}
	if err != nil {
		return "", fmt.Errorf("read the secret of the S3 key %q: %w", k.ID, err)
	}
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecret || strings.ContainsAny(secret, "\r\n") {
		return "", fmt.Errorf("%s must hold the secret of the S3 key %q: one line of at least %d characters", k.SecretFile, k.ID, minSecret)
	}
	return secret, nil
}

func (p *parser) s3(n *yamlfile.Node) {
	s := &p.config.S3
	s.Listen = "127.0.0.1:" + s3Port
	p.withTLS(n, &s.TLS, yamlfile.Keys{"listen": p.listen(&s.Listen, s3Port), "keys": each(p.s3Key)}, "keys")
}

func (p *parser) s3Key(n *yamlfile.Node) {
	k := S3Key{Umask: 0o022}
	n.Fields(yamlfile.Keys{
		"id":          yamlfile.Into(&k.ID, p.keyID),
		"secret_file": yamlfile.Into(&k.SecretFile, p.path),
		"uid":         yamlfile.Into(&k.UID, parseUserID),
		"gid":         yamlfile.Into(&k.GID, parseUserID),
		"umask":       yamlfile.Into(&k.Umask, parseUmask),
	}, "id", "secret_file", "uid", "gid")
	p.config.S3.Keys = append(p.config.S3.Keys, k)
}

var keyID = regexp.MustCompile(`^[\w.@-]{1,128}$`)

func (p *parser) keyID(text string) (string, error) {
	switch {
	case !keyID.MatchString(text):
		return "", errors.New(`not a valid access key; use up to 128 letters, digits, "-", "_", "." and "@"`)
	case slices.ContainsFunc(p.config.S3.Keys, func(k S3Key) bool { return k.ID == text }):
		return "", fmt.Errorf("%q is also an earlier key; give each its own id", text)
	}
	return text, nil
}

func parseUserID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 {
		return 0, fmt.Errorf("%q is not a numeric id; write one such as 1200", text)
	}
	return uint32(id), nil
}

func parseUmask(text string) (uint32, error) {
	mask, err := strconv.ParseUint(text, 8, 32)
	if err != nil || mask > 0o077 {
		return 0, fmt.Errorf("%q is not a umask from 000 to 077; write one such as 022", text)
	}
	return uint32(mask), nil
}
