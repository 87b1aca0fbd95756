package history

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

type settings struct {
	values map[string][]byte
	fail   error
}

func (s *settings) Setting(name string) ([]byte, error) { return s.values[name], nil }

func (s *settings) SetSetting(name string, value []byte) error {
	if s.fail == nil {
		s.values[name] = value
	}
	return s.fail
}

func newStore() *settings { return &settings{values: map[string][]byte{}} }

func (s *settings) open(t *testing.T) *Book {
	b, err := Open(s, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestItKeepsTheLastThousandInOrder(t *testing.T) {
	store := newStore()
	b := store.open(t)
	b.Begin(report.Event{Action: "slow"})
	for n := 2; n <= pages*pageSize+2*pageSize; n++ {
		if b.Note("change", fmt.Sprint(n), nil); n%(pageSize*7) > 1 {
			continue
		}
		b = store.open(t)
		kept := b.Last(1000)
		if len(kept) != min(n, 1000) {
			t.Fatalf("%d of %d are kept", len(kept), n)
		}
		for i, e := range kept {
			if want := n - len(kept) + 1 + i; e.Number != int64(want) || want > 1 && e.Detail != fmt.Sprint(want) {
				t.Fatalf("after %d, entry %d is %+v", n, want, e)
			}
		}
	}
	slow := b.Begin(report.Event{Action: "slow"})
	if len(store.values) != pages {
		t.Errorf("%d settings", len(store.values))
	}
	for range pages * pageSize {
		b.Note("change", "", nil)
	}
	slow("", nil)
	if all := fmt.Sprint(store.open(t).Last(2000)); strings.Contains(all, "slow") {
		t.Error("the end of an entry that had gone overwrote another")
	}
}

func TestATokenInTheWrongPlaceIsNotKept(t *testing.T) {
	b := newStore().open(t)
	b.Note("revoke", "role="+access.ServerToken("secret")+" more", nil)
	if got := b.Last(1)[0].Detail; got != "role=(a token) more" {
		t.Errorf("it keeps %q", got)
	}
}

func TestOutcomes(t *testing.T) {
	store := newStore()
	b := store.open(t)
	b.Begin(report.Event{Action: "cut off"})
	b.Begin(report.Event{Detail: "a"})("b", nil)
	b.Begin(report.Event{Detail: "a"})("b", errors.New("no"))
	store.fail = errors.New("full")
	b.Note("kept for later", "", nil)
	store.fail = nil
	huge := strings.Repeat("€", 1<<18)
	b.Begin(report.Event{User: huge, For: huge, Detail: huge})(huge, nil)

	got := store.open(t).Last(9)
	for i, want := range []string{"unknown ", "done a: b", "failed a: no", "done "} {
		if text := got[i].Outcome + " " + got[i].Detail; text != want {
			t.Errorf("entry %d is %q, want %q", i, text, want)
		}
	}
	if text := fmt.Sprint(got[4]); len(text) > 1500 || !utf8.ValidString(text) {
		t.Errorf("an entry of %d bytes", len(text))
	}
	store.values[setting(0)] = []byte("[{")
	if got := store.open(t).Last(9); len(got) != 0 {
		t.Errorf("from a damaged page: %v", got)
	}
}
