package access

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/terracefs/terrace/internal/datadir"
	"github.com/terracefs/terrace/internal/report"
)

// Setting is the namespace's setting that says which tokens hold. It has no secret in it, because backups
// carry it: a token is a MAC of its role and serial number under the servers' secret, which no backup has.
const Setting = "access/tokens"

const (
	secretFile = "server.secret"
	// recordFile repeats the setting, so that restoring an older backup does not bring back a token that was ended.
	recordFile = "tokens.json"

	maxOld     = 8
	maxOverlap = 90 * 24 * time.Hour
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

// key is a token that is accepted: for good, if until is zero.
type key struct {
	hash  digest
	role  Role
	until time.Time
}

// digest stands for a token. All have one length, so comparing them hides a token's too.
type digest [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(token)) }

func (d digest) equals(other digest) bool { return subtle.ConstantTimeCompare(d[:], other[:]) == 1 }

// Keyring is the tokens of a cluster, as one server has them.
type Keyring struct {
	dir, secret string
	store       Store
	keys        atomic.Pointer[[]key]
	oldUsed     sync.Map // of Role to time.Time

	mu     sync.Mutex
	record record
}

// Open reads the tokens, and writes each to its file in the data folder. If servers share the metadata, agree
// is offered this folder's secret and returns theirs. Otherwise it is nil.
func Open(dir string, store Store, agree func(offered string) (string, error)) (*Keyring, error) {
	own, err := ownSecret(dir)
	if err != nil {
		return nil, err
	}
	k := &Keyring{dir: dir, secret: own, store: store}
	if agree != nil {
		if k.secret, err = agree(own); err != nil {
			return nil, err
		}
	}
	if k.secret != own {
		if err := k.takeOnSecret(); err != nil {
			return nil, err
		}
	}
	if err := k.undoRestore(); err != nil {
		return nil, err
	}
	return k, k.Reload()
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

// Reload puts the setting in force, and writes the files that are missing or differ from it.
func (k *Keyring) Reload() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	r, err := k.stored()
	if err != nil {
		return err
	}
	return k.enforce(r)
}

// enforce can fail only at the files, once the record is in force.
func (k *Keyring) enforce(r record) error {
	k.record = r
	keys := []key{{hash: digestOf(k.token(Server)), role: Server}}
	for _, role := range issued {
		keys = append(keys, key{hash: digestOf(k.token(role)), role: role})
		for _, o := range r.Roles[role].Old {
			keys = append(keys, key{digestOf(derive(k.secret, role, o.Serial)), role, o.Until})
		}
	}
	k.keys.Store(&keys)

	text, err := json.Marshal(r)
	if err == nil {
		err = keep(filepath.Join(k.dir, recordFile), string(text))
	}
	for _, role := range issued {
		err = errors.Join(err, keep(role.File(k.dir), k.token(role)))
	}
	return err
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

func derive(secret string, role Role, serial int64) string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "terrace token %s %d", role, serial)
	return fmt.Sprintf("terrace-%s-%s", role, base32.StdEncoding.EncodeToString(mac.Sum(nil)[:20]))
}

// ServerToken is what the servers that have a secret show each other. The secret itself is never sent.
func ServerToken(secret string) string { return derive(secret, Server, 0) }

func (k *Keyring) token(role Role) string { return derive(k.secret, role, k.record.Roles[role].Serial) }

// Token returns a role's present token.
func (k *Keyring) Token(role Role) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.token(role)
}

// Identify returns the role that a token proves, which is the zero Role for a wrong one.
func (k *Keyring) Identify(token string) (role Role) {
	given := digestOf(token)
	for _, key := range *k.keys.Load() {
		if key.hash.equals(given) && (key.until.IsZero() || time.Now().Before(key.until)) {
			if role = key.role; !key.until.IsZero() {
				k.oldUsed.Store(role, time.Now().UTC())
			}
		}
	}
	return role
}

// List describes the tokens that are given out.
func (k *Keyring) List() (all []report.Token) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, role := range issued {
		all = append(all, k.describe(role))
	}
	return all
}

func (k *Keyring) describe(role Role) report.Token {
	l, t := k.record.Roles[role], report.Token{Role: string(role)}
	if l.Serial > 0 {
		t.Rotated = time.UnixMicro(l.Serial).UTC()
	}
	for _, o := range l.Old {
		if o.Until.After(time.Now()) && o.Until.After(t.OldUntil) {
			t.OldUntil = o.Until
		}
	}
	if used, _ := k.oldUsed.Load(role); !t.OldUntil.IsZero() {
		t.OldUsed, _ = used.(time.Time)
	}
	return t
}

// Rotate gives a role a new token, and returns it. No earlier one is accepted for longer than overlap.
func (k *Keyring) Rotate(role Role, overlap time.Duration) (report.Token, error) {
	if overlap < 0 || overlap > maxOverlap {
		return report.Token{}, report.BadInput("the overlap must be from 0 to 90d")
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	now, was := time.Now().UTC(), k.record.Roles[role]
	next := lineage{Serial: k.nextRevision()}
	for _, o := range append(slices.Clone(was.Old), old{was.Serial, now.Add(overlap)}) {
		if overlap > 0 && o.Until.After(now) {
			next.Old = append(next.Old, old{o.Serial, now.Add(min(o.Until.Sub(now), overlap))})
		}
	}
	if len(next.Old) > maxOld {
		return report.Token{}, report.BadInput("%d earlier %s tokens are still accepted; end them with `mds token revoke %[2]s`", maxOld, role)
	}
	t, err := k.change(role, next, next.Serial)
	if err == nil {
		t.Token = k.token(role)
	}
	return t, err
}

// Revoke ends a role's earlier tokens at once.
func (k *Keyring) Revoke(role Role) (report.Token, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.change(role, lineage{Serial: k.record.Roles[role].Serial}, k.nextRevision())
}

func (k *Keyring) nextRevision() int64 { return max(k.record.Revision+1, time.Now().UnixMicro()) }

func (k *Keyring) change(role Role, to lineage, revision int64) (report.Token, error) {
	next := record{Revision: revision, Roles: map[Role]lineage{}}
	maps.Copy(next.Roles, k.record.Roles)
	next.Roles[role] = to
	value, err := json.Marshal(next)
	if err == nil {
		err = k.store.SetSetting(Setting, value)
	}
	if err != nil {
		return report.Token{}, err
	}
	// The change is made, and the answer may be the caller's only way to the new token.
	unwritten := k.enforce(next)
	t := k.describe(role)
	if unwritten != nil {
		t.Warnings = []string{fmt.Sprintf("the files in the data folder are out of date until the next SIGHUP: %v", unwritten)}
	}
	return t, nil
}
