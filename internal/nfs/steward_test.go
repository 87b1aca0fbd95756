package nfs

import (
	"context"
	"math"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/namespace"
)

// fakeSteward has one quota, and one status for all folders.
type fakeSteward struct {
	quota int64 // zero for none
	ns    atomic.Pointer[namespace.Namespace]
	word  atomic.Pointer[string]
	asked atomic.Int64
	hold  chan struct{} // unless nil, each answer waits for it
}

func (s *fakeSteward) say(word string) *fakeSteward {
	s.word.Store(&word)
	return s
}

func (s *fakeSteward) Allowance(share namespace.ShareID, volume namespace.VolumeID) int64 {
	if s.quota == 0 {
		return math.MaxInt64
	}
	left := s.quota
	_ = s.ns.Load().View(share, func(v *namespace.View) error {
		left -= v.Usage(volume).Bytes
		return nil
	})
	return left
}

func (s *fakeSteward) Space(share namespace.ShareID) (total, free int64, limited bool) {
	return s.quota, s.Allowance(share, 1), s.quota > 0
}

func (s *fakeSteward) FolderStatus(context.Context, namespace.ID) (string, error) {
	word := *s.word.Load()
	if s.asked.Add(1); s.hold != nil {
		<-s.hold
	}
	return word, nil
}
