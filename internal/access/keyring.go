package access

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// key is a token that is accepted: for good, if until is zero.
type key struct {
	hash  digest
	role  Role
	until time.Time
}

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
