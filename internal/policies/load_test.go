package policies

import (
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/namespace"
	"github.com/terracefs/terrace/internal/tiers"
)

func TestBandwidthIsDividedAmongBusyGroups(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs[2].Bandwidth = 3000 })
	nas, m := h.Member("nas"), &meter{}
	id, now := namespace.VolumeID(nas.ID), time.Now()
	for _, busy := range []int{0, 2, 1} {
		nas.SetOthers(tiers.Load{Busy: busy})
		var sum int64
		for end := now.Add(100 * time.Second); now.Before(end); {
			bytes, wait := m.draw(now, h.bandwidth(id), 1<<20)
			sum, now = sum+bytes, now.Add(wait)
		}
		if want := int64(300_000 / (1 + busy)); sum < want || sum > want+1000 {
			t.Errorf("%d bytes in 100 s beside %d groups, want %d", sum, busy, want)
		}
	}
}

func TestGroupsEvictInProportion(t *testing.T) {
	h := newHarness(t)
	h.writeHundreds("/ai/own", "gpu1", 2)
	h.settle()
	gpu1 := h.Member("gpu1")
	_, err := h.volumes.measure()
	h.Must(err)
	// 2000 bytes are 200 above the mark, and the aim is 90 below it.
	for theirs, want := range map[int64]int64{0: 290, 200: 145, 1800: 29} {
		gpu1.SetOthers(tiers.Load{Bytes: theirs})
		if got := h.evictor.excess(room{volume: namespace.VolumeID(gpu1.ID)}, 2000, 0); got != want {
			t.Errorf("beside %d bytes of others, it frees %d, want %d", theirs, got, want)
		}
	}
}
