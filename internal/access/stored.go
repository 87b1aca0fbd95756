package access

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/terracefs/terrace/internal/datadir"
)

// Setting is the namespace's setting that says which tokens hold. It has no secret in it, because backups
// carry it: a token is a MAC of its role and serial number under the servers' secret, which no backup has.
const Setting = "access/tokens"

const (
	secretFile = "server.secret"
	// recordFile repeats the setting, so that restoring an older backup does not bring back a token that was ended.
	recordFile = "tokens.json"
)

// Store keeps settings, as a namespace does.
type Store interface {
	Setting(name string) ([]byte, error)
	SetSetting(name string, value []byte) error
}

// record is the stored form. In the zero record, each role has its first token.
type record struct {
	// Revision follows the clock, in microseconds, so that no number is used again after a restore.
	Revision int64            `json:"revision"`
	Roles    map[Role]lineage `json:"roles,omitempty"`
}

// lineage is a role's present token, numbered by the revision that made it, and those that it replaces.
type lineage struct {
	Serial int64 `json:"serial"`
	Old    []old `json:"old,omitempty"`
}

type old struct {
	Serial int64     `json:"serial"`
	Until  time.Time `json:"until"`
}

func (k *Keyring) stored() (r record, err error) {
	value, err := k.store.Setting(Setting)
	if err == nil && value != nil {
		err = json.Unmarshal(value, &r)
	}
	if err != nil {
		return r, fmt.Errorf("read the record of tokens: %w", err)
	}
	return r, nil
}

// ownSecret returns the secret in a data folder, making one if there is none.
func ownSecret(dir string) (string, error) {
	path := filepath.Join(dir, secretFile)
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	secret := cmp.Or(strings.TrimSpace(string(text)), rand.Text())
	return secret, keep(path, secret)
}

// takeOnSecret first drops the folder's record, which was about the tokens of another secret.
func (k *Keyring) takeOnSecret() error {
	if k.secret == "" {
		return errors.New("the servers have no secret in common")
	}
	if err := os.Remove(filepath.Join(k.dir, recordFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return keep(filepath.Join(k.dir, secretFile), k.secret)
}

// undoRestore puts the folder's record in force if it is newer than the metadata's.
func (k *Keyring) undoRestore() error {
	path := filepath.Join(k.dir, recordFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var seen record
	if err == nil {
		err = json.Unmarshal(text, &seen)
	}
	if err != nil {
		return fmt.Errorf("read %s: %w; if it is damaged, delete it", path, err)
	}
	stored, err := k.stored()
	if err != nil || stored.Revision >= seen.Revision {
		return err
	}
	return k.store.SetSetting(Setting, text)
}

// keep has a file hold one line. Only its owner may read it.
func keep(path, line string) error {
	if text, err := os.ReadFile(path); err == nil && string(text) == line+"\n" {
		return os.Chmod(path, 0o600)
	}
	return datadir.WriteFile(path, func(f *os.File) error {
		_, err := fmt.Fprintln(f, line)
		return err
	})
}
