package memvol_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/memvol"
	"github.com/terracefs/terrace/internal/tiers"
)

// Package tiers runs the volume contract on this package. These tests cover what it adds.

const owner, stranger = 7, 8

func want(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func start(t *testing.T) (*memvol.Volume, tiers.Object) {
	v := memvol.New()
	_, err := v.Claim(t.Context())
	want(t, err, nil)
	obj, err := v.Create(t.Context(), 1, owner)
	want(t, err, nil)
	return v, obj
}

func wantText(t *testing.T, v *memvol.Volume, obj tiers.Object, text string) {
	t.Helper()
	p := make([]byte, 99)
	if n, err := v.ClientRead(obj.Handle, stranger, owner, p, 0); err != nil || string(p[:n]) != text {
		t.Fatalf("read %q, %v; want %q", p[:n], err, text)
	}
}

func TestCrashKeepsOnlyWhatWasSynced(t *testing.T) {
	v, obj := start(t)
	before, err := v.ClientWrite(obj.Handle, owner, owner, []byte("lost"), 0, false)
	want(t, err, nil)
	_, err = v.WriteAt(t.Context(), obj, []byte("X"), 1, true)
	want(t, err, nil)
	clone := v.Clone()
	v.Crash()
	wantText(t, v, obj, "\x00X")
	if after, err := v.ClientCommit(obj.Handle, owner, owner); err != nil || after == before {
		t.Fatalf("verifier %x became %x, %v", before, after, err)
	}

	_, err = clone.ClientCommit(obj.Handle, owner, owner)
	want(t, err, nil)
	clone.Crash()
	wantText(t, clone, obj, "lXst")
}

func TestClientsAreSeenAndFenced(t *testing.T) {
	v, obj := start(t)
	_, err := v.ClientWrite(obj.Handle, stranger, owner, []byte("a"), 0, true)
	want(t, err, memvol.ErrAccess)
	_, err = v.ClientWrite(obj.Handle, owner, owner, []byte("a"), 0, true)
	want(t, err, nil)
	if info, err := v.SetOwner(t.Context(), obj, 9); err != nil || info.Mtime.Unix() == tiers.Sentinel {
		t.Fatalf("after a write: %+v, %v", info, err)
	}
	_, err = v.ClientRead(obj.Handle, owner, owner, nil, 0)
	want(t, err, memvol.ErrAccess)

	other, _ := start(t)
	_, err = other.ClientCommit(obj.Handle, owner, owner)
	want(t, err, memvol.ErrStale)
}

func TestHookStopsAChangeOrItsAnswer(t *testing.T) {
	v, _ := start(t)
	crash := errors.New("crash")
	for _, c := range []struct {
		failAt string
		left   []uint64
	}{{"remove", []uint64{1}}, {"remove done", nil}} {
		v.SetHook(func(op string, id uint64) error {
			if op == c.failAt && id == 1 {
				return crash
			}
			return nil
		})
		want(t, v.Remove(t.Context(), 1), crash)
		if !slices.Equal(v.IDs(), c.left) {
			t.Fatalf("failing at %q left %v", c.failAt, v.IDs())
		}
	}
}
