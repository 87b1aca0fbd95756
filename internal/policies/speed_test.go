package policies

import "testing"

func TestAnUndeclaredSpeedIsMeasuredOnce(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs[0].ReadSpeed, h.specs[1].Capacity, h.specs[2].ReadSpeed = 1, 1<<20, 1 })
	h.startMover()
	h.Write("/ai/a", "nas", "bytes")
	if h.settle(); h.status().Volumes[1].ReadSpeed != 0 {
		t.Error("a volume was measured though no objective asks")
	}
	h.apply("objectives: [{name: fast, read_speed: 2B/s}]")
	h.eventually("a copy on the measured volume", func() bool { return h.On("/ai/a") == "gpu2 nas" })
	h.sound()
	measured := h.status().Volumes[1].ReadSpeed
	h.restart()
	if volumes := h.status().Volumes; volumes[1].ReadSpeed != measured || volumes[0].ReadSpeed != 1 {
		t.Errorf("after a restart: %+v, want %d for gpu2", volumes, measured)
	}
}
