package policies

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/terracefs/terrace/internal/report"
)

func TestPlanForetellsApply(t *testing.T) {
	h := newHarness(t, func(h *harness) { h.specs[2].Capacity = 350 })
	h.startMover()
	for i := range 5 {
		h.Write(fmt.Sprint("/ai/d/", i), "gpu1", strings.Repeat("x", 100))
	}
	h.Begin("/ai/d/open", "gpu1", "x")
	h.settle()
	p, err := h.Plan(t.Context(), "o.yaml", []byte(onlyOnNAS))
	h.Must(err)
	if !slices.Equal(p.Moves, []report.Flow{{From: "gpu1", To: "nas", Files: 3, Bytes: 300}}) ||
		len(p.Drops) != 1 || p.Drops[0].Bytes != 300 || p.Fits || p.NoRoomBytes != 200 || p.Open != 1 {
		t.Errorf("plan: %+v", p)
	}
	if h.settle(); len(h.disks["nas"].IDs()) != 0 {
		t.Error("plan moved a file")
	}

	h.apply(onlyOnNAS)
	h.settle()
	x, err := h.Explain(t.Context(), "/ai/d")
	h.Must(err)
	if o := x.Objectives[0]; o.Files != 6 || o.Met != 3 || len(x.Obstacles) != 2 || !strings.Contains(x.Obstacles[0].Text, "nas has no room") {
		t.Errorf("explanation: %+v", x)
	}
}

func TestExplainShowsWorkUnderWay(t *testing.T) {
	h := newHarness(t)
	h.Write("/ai/a", "gpu1", "bytes")
	h.apply(alsoOnNAS)
	h.take()
	x, err := h.Explain(t.Context(), "/ai/a")
	if err != nil || len(x.Steps) != 1 || x.Steps[0].Text != "a copy to nas is queued or under way" || len(x.Obstacles) != 0 {
		t.Errorf("got %+v, %v", x, err)
	}
}
