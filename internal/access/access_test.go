package access

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
	"github.com/terracefs/terrace/internal/report"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type settings map[string][]byte

func (s settings) Setting(name string) ([]byte, error) { return s[name], nil }

func (s settings) SetSetting(name string, value []byte) error {
	if s["full"] != nil {
		return errors.New("the disk is full")
	}
	s[name] = value
	return nil
}

func expect(t *testing.T, k *Keyring, when string, want map[string]Role) {
	t.Helper()
	for token, role := range want {
		if got := k.Identify(token); got != role {
			t.Errorf("%s: %s proves %q, want %q", when, token, got, role)
		}
	}
}

func inFile(dir string, role Role) string { return must(FromFile(role.File(dir))).Token() }

func TestEachTokenProvesItsOwnRole(t *testing.T) {
	dir := t.TempDir()
	k, other := must(Open(dir, settings{}, nil)), must(Open(t.TempDir(), settings{}, nil))
	admin := inFile(dir, Admin)
	expect(t, k, "at first", map[string]Role{
		admin: Admin, inFile(dir, ReadOnly): ReadOnly, inFile(dir, Mover): Mover, ServerToken(k.secret): Server,
		"": "", k.secret: "", admin[:len(admin)-1]: "", other.Token(Admin): "", strings.Replace(k.Token(Mover), "mover", "admin", 1): "",
	})
	for _, entry := range must(os.ReadDir(dir)) {
		if mode := must(entry.Info()).Mode(); mode != 0o600 || entry.Name() == "server.token" {
			t.Errorf("%s has mode %v", entry.Name(), mode)
		}
	}
}

func TestRotation(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		dir, store := t.TempDir(), settings{}
		k := must(Open(dir, store, nil))
		first, admin := k.Token(Mover), k.Token(Admin)
		second := must(k.Rotate(Mover, time.Hour)).Token
		third := must(k.Rotate(Mover, 3*time.Hour)).Token
		k = must(Open(dir, store, nil))
		if used := k.List()[2].OldUsed; inFile(dir, Mover) != third || !used.IsZero() {
			t.Errorf("the file is stale, or an old token was used at %v", used)
		}
		expect(t, k, "in the overlap", map[string]Role{first: Mover, second: Mover, third: Mover, admin: Admin})
		time.Sleep(time.Hour)
		expect(t, k, "after the first overlap", map[string]Role{first: "", second: Mover, third: Mover})
		if got := k.List()[2]; !got.OldUsed.Equal(time.Now()) || time.Until(got.OldUntil) != 2*time.Hour || got.Token != "" {
			t.Errorf("listed as %+v", got)
		}

		fourth := must(k.Rotate(Mover, time.Minute)).Token
		time.Sleep(time.Minute)
		expect(t, k, "after a shorter overlap", map[string]Role{second: "", third: "", fourth: Mover})
		fifth := must(k.Rotate(Mover, time.Hour)).Token
		must(k.Revoke(Mover))
		expect(t, k, "after a revocation", map[string]Role{fourth: "", fifth: Mover})
		sixth := must(k.Rotate(Mover, 0)).Token
		expect(t, k, "with no overlap", map[string]Role{fifth: "", sixth: Mover, admin: Admin})
	})
}

func TestARefusedRotationChangesNothing(t *testing.T) {
	dir, store := t.TempDir(), settings{}
	k := must(Open(dir, store, nil))
	first := k.Token(Admin)
	for range maxOld {
		must(k.Rotate(Admin, time.Hour))
	}
	last := k.Token(Admin)
	for _, overlap := range []time.Duration{time.Hour, -1, maxOverlap + 1} {
		if _, err := k.Rotate(Admin, overlap); !report.IsBadInput(err) {
			t.Errorf("overlap %v: %v", overlap, err)
		}
	}
	store["full"] = []byte{1}
	if _, err := k.Rotate(Admin, 0); err == nil {
		t.Error("rotated with no record")
	}
	expect(t, k, "afterwards", map[string]Role{first: Admin, last: Admin, inFile(dir, Admin): Admin})
}

func TestATokenIsGivenEvenIfItsFileCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	k := must(Open(dir, settings{}, nil))
	if err := errors.Join(os.Remove(Admin.File(dir)), os.Mkdir(Admin.File(dir), 0o700)); err != nil {
		t.Fatal(err)
	}
	got := must(k.Rotate(Admin, 0))
	if k.Identify(got.Token) != Admin || len(got.Warnings) != 1 || strings.Contains(got.Warnings[0], got.Token) {
		t.Errorf("%+v", got)
	}
	if err := errors.Join(os.Remove(Admin.File(dir)), k.Reload()); err != nil || inFile(dir, Admin) != got.Token {
		t.Errorf("the file was not written again: %v", err)
	}
}

func TestARestoreBringsBackNoEndedToken(t *testing.T) {
	dir, store := t.TempDir(), settings{}
	k := must(Open(dir, store, nil))
	first, beforeAll := k.Token(Admin), maps.Clone(store)
	second := must(k.Rotate(Admin, time.Hour)).Token
	inOverlap := maps.Clone(store)
	must(k.Revoke(Admin))
	for name, backup := range map[string]settings{"before the rotation": beforeAll, "of the overlap": inOverlap} {
		expect(t, must(Open(t.TempDir(), backup, nil)), name+", in a new folder", map[string]Role{first: "", second: ""})
		expect(t, must(Open(dir, backup, nil)), name, map[string]Role{first: "", second: Admin})
		standby := must(Open(t.TempDir(), backup, func(string) (string, error) { return k.secret, nil }))
		expect(t, standby, name+", after a takeover", map[string]Role{first: "", second: Admin})
	}
}

func TestAFolderFromAnotherClusterChangesNoToken(t *testing.T) {
	store, dir := settings{}, t.TempDir()
	k := must(Open(t.TempDir(), store, nil))
	stranger := must(must(Open(dir, settings{}, nil)).Rotate(Admin, time.Hour)).Token
	joined := must(Open(dir, store, func(string) (string, error) { return k.secret, nil }))
	expect(t, joined, "after joining", map[string]Role{k.Token(Admin): Admin, inFile(dir, Admin): Admin, stranger: ""})
}

func TestParseRole(t *testing.T) {
	for text, want := range map[string]Role{"Admin": Admin, "readonly": ReadOnly, "READ_ONLY": ReadOnly, "server": "", "public": "", "": ""} {
		if got, err := ParseRole(text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q is %q, %v", text, got, err)
		}
	}
	if _, err := ParseRole(ServerToken("s")); err == nil || strings.Contains(err.Error(), "terrace-") {
		t.Errorf("a token in place of a role: %v", err)
	}
}

func TestACredentialFollowsItsFile(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "token")
		write := func(text string) {
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		for _, bad := range []string{"", "\n", "two words", strings.Repeat("x", 1<<20)} {
			write(bad)
			if _, err := FromFile(path); !report.IsBadInput(err) || strings.Contains(err.Error(), "words") {
				t.Errorf("%.20q: %v", bad, err)
			}
		}
		write("\uFEFFone\r\n")
		c := must(FromFile(path))
		step := func(what, got, want string) {
			t.Helper()
			if got != want {
				t.Errorf("%s: %q, want %q", what, got, want)
			}
		}
		step("with no other to try", c.Instead(c.Token()), "")
		c.Accepted("one")
		write("")
		time.Sleep(reread)
		step("while the file is empty", c.Token(), "one")
		write("two")
		step("just after a change", c.Instead("one"), "two")
		c.Accepted("two")
		step("for a server that is behind", c.Instead("two"), "one")
		write("three")
		time.Sleep(reread)
		step("with no refusal", c.Token(), "three")
	})
}

func TestRefereeRemembersWhileTheMDSIsAway(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var away error
		roles, asked := map[string]Role{"a": ReadOnly, "b": Admin}, 0
		r := NewReferee(func(_ context.Context, token string) (Role, error) {
			asked++
			return roles[token], away
		})
		step := func(token string, want Role, fails bool, questions int) {
			t.Helper()
			if got, err := r.Identify(t.Context(), token); got != want || (err != nil) != fails || asked != questions {
				t.Errorf("%s: %q, %v, after %d questions", token, got, err, asked)
			}
		}
		step("a", ReadOnly, false, 1)
		step("a", ReadOnly, false, 1)
		step("b", Admin, false, 2)
		step("wrong", "", false, 3)
		delete(roles, "b")
		time.Sleep(believed)
		step("b", "", false, 4)
		away = errors.New("away")
		step("a", ReadOnly, false, 5)
		step("b", "", true, 6)
		time.Sleep(remembered)
		step("a", "", true, 7)
	})
}
