package access

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

const (
	maxToken = 1024
	// reread is how long a token from a file is used before the file is read again.
	reread = time.Second
)

// Credential is a caller's token. One from a file follows the file.
type Credential struct {
	path string

	mu     sync.Mutex
	latest string
	readAt time.Time
	// accepted are the last two tokens that servers have taken. One that is cut off from main knows only the older.
	accepted [2]string
}

// Fixed returns a credential that never changes.
func Fixed(token string) (*Credential, error) {
	token, err := tidy(token)
	return &Credential{latest: token}, err
}

// FromFile returns a credential that follows a file.
func FromFile(path string) (*Credential, error) {
	token, err := readToken(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe can be read only once
		return Fixed(token)
	}
	return &Credential{path: path, latest: token, readAt: time.Now()}, nil
}

// FromEnvironment returns what TERRACE_TOKEN or else TERRACE_TOKEN_FILE gives, or nil if neither is set.
func FromEnvironment() (*Credential, error) {
	if token := strings.TrimSpace(os.Getenv("TERRACE_TOKEN")); token != "" {
		return Fixed(token)
	}
	if path := os.Getenv("TERRACE_TOKEN_FILE"); path != "" {
		return FromFile(path)
	}
	return nil, nil //nolint:nilnil // the caller has another place to look
}

func tidy(token string) (string, error) {
	token = strings.TrimSpace(strings.TrimPrefix(token, "\uFEFF"))
	if len(token) > maxToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", report.BadInput("the token is too long, or has a character that no token has; copy it from its file in the mds's data folder")
	}
	return token, nil
}

func readToken(path string) (string, error) {
	if strings.HasPrefix(path, "terrace-") && !strings.ContainsAny(path, "./") {
		return "", report.BadInput("a token was given in place of the name of its file") // which an error would quote
	}
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("no token: %w", err)
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, 2*maxToken))
	if err != nil {
		return "", fmt.Errorf("no token: %w", err)
	}
	token, err := tidy(string(text))
	if err == nil && token == "" {
		err = report.InputError{Err: errors.New("no token: the file is empty")}
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return token, nil
}

// Token returns the token to send.
func (c *Credential) Token() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) >= reread {
		c.read()
	}
	return c.latest
}

// read keeps the token that it has while the file is missing or empty, as it is for a moment when it is replaced.
func (c *Credential) read() {
	if c.path == "" {
		return
	}
	if token, err := readToken(c.path); err == nil {
		c.latest = token
	}
	c.readAt = time.Now()
}

// Accepted notes that a server has taken a token.
func (c *Credential) Accepted(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if token != c.accepted[0] {
		c.accepted = [2]string{token, c.accepted[0]}
	}
}

// Instead returns a token to try in place of a refused one, or "". That is the file's if it has just changed,
// and otherwise one that was accepted before: the file may be half written, or newer than what this server knows.
func (c *Credential) Instead(refused string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.read()
	for _, token := range []string{c.latest, c.accepted[0], c.accepted[1]} {
		if token != refused {
			return token
		}
	}
	return ""
}

// Renewable reports whether a refusal may pass: the file has held a good token, and can be given another.
func (c *Credential) Renewable() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.path != "" && c.accepted[0] != ""
}

// Is reports whether a token is this one.
func (c *Credential) Is(token string) bool {
	return token != "" && digestOf(token).equals(digestOf(c.Token()))
}
