package plan

import (
	"math"
	"sync/atomic"

	"github.com/terracefs/terrace/internal/objectives"
	"github.com/terracefs/terrace/internal/tiers"
)

// Share is what a share allows its files. A nil *Share allows everything.
type Share struct {
	// Volumes, unless it is empty, selects the only ones that may hold its data.
	Volumes []objectives.Selector

	quota map[tiers.Tier]*atomic.Int64 // the bytes that are left
}

// NewShare takes the bytes that are left in each tier that has a quota.
func NewShare(volumes []objectives.Selector, left map[tiers.Tier]int64) *Share {
	s := &Share{Volumes: volumes, quota: make(map[tiers.Tier]*atomic.Int64, len(left))}
	for tier, bytes := range left {
		s.quota[tier] = new(atomic.Int64)
		s.quota[tier].Store(bytes)
	}
	return s
}

// Left returns the bytes that the quota leaves in a tier, or math.MaxInt64.
func (s *Share) Left(tier tiers.Tier) int64 {
	if s == nil || s.quota[tier] == nil {
		return math.MaxInt64
	}
	return s.quota[tier].Load()
}

func (s *Share) has(tier tiers.Tier, bytes int64) bool { return s.Left(tier) >= bytes }

// Spend takes bytes from a tier's quota. A negative amount gives them back.
func (s *Share) Spend(tier tiers.Tier, bytes int64) {
	if s != nil && s.quota[tier] != nil {
		s.quota[tier].Add(-bytes)
	}
}

// WithoutQuota returns a share that has the same volumes.
func (s *Share) WithoutQuota() *Share {
	if s == nil {
		return nil
	}
	return &Share{Volumes: s.Volumes}
}
