package server_test

import (
	"testing"

	"github.com/terracefs/terrace/internal/config"
)

func TestASetRewrittenInPlaceIsRecoveredWhole(t *testing.T) {
	c := newCluster(t)
	c.apply("objectives: [{name: a, path: /ai/run/*, complete_when: done, durability: 6}]")
	write := func(text string) {
		c.Write("/ai/run/last/0", "gpu1", text)
		c.Write("/ai/run/last/1", "gpu2", text)
		c.Write("/ai/run/last/done", "gpu1", text)
	}
	write("old")
	c.settle()
	c.stop()
	c.config.Mover = config.Mover{}
	c.start()
	write("newer")

	loss, err := c.client.Lose(t.Context(), "gpu2", true)
	if c.Must(err); len(loss.Sets) != 1 || loss.Sets[0].Damaged[0].Path != "/ai/run/last" || loss.Sets[0].NewestWhole != nil {
		t.Errorf("the damage is %+v", loss.Sets)
	}
	done, err := c.client.Recover(t.Context(), "/ai/run", false)
	c.Must(err)
	c.expectStates(done.Files, "/ai/run/last/0 recovered", "/ai/run/last/1 recovered", "/ai/run/last/done recovered")
	c.settle()
	c.Expect("/ai/run/last/0", "gpu1 nas", "old")
	c.Expect("/ai/run/last/1", "nas", "old")
}
