package access

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/terracefs/terrace/internal/report"
)

const (
	maxOld     = 8
	maxOverlap = 90 * 24 * time.Hour
)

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
