package dashboard_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/terracefs/terrace/internal/nfs4client"
)

var (
	readme   = flag.Bool("readme", false, "rewrite docs/dashboard.png")
	training = flag.Duration("training", 10*time.Minute, "how long the cluster works before that picture")
)

// poseForReadme plays a small training run, and takes the picture while its last checkpoint is being protected.
func (s *story) poseForReadme(b browser) {
	s.apply("{name: everything-is-safe, place_on: filer, within: 10m}", "{name: datasets, path: /ai/data, place_on: archive}")
	s.mkdir(s.gpu01, "data", "run7")
	hosts, laptop, random := []*nfs4client.Client{s.gpu01, s.gpu02}, s.mount("laptop", false), rand.New(rand.NewPCG(7, 7))
	for i, host := range hosts {
		s.write(host, fmt.Sprint("data/shard-", i), 24*mib)
	}
	checkpoint := func(step int) {
		s.mkdir(s.gpu01, fmt.Sprint("run7/step-", step))
		for rank := range 4 {
			s.write(hosts[rank%2], fmt.Sprintf("run7/step-%d/rank%d.pt", step, rank), (8+2*rank)*mib)
		}
	}
	b.open("about:blank")
	step := 0
	for tick, end := time.Tick(time.Second), time.Now().Add(*training); time.Now().Before(end); <-tick {
		switch step++; {
		case step%100 == 0:
			checkpoint(step)
		case random.IntN(25) == 0:
			s.read(laptop, "data/shard-0")
		}
		for i, host := range hosts {
			if step%100 > 8 {
				s.read(host, fmt.Sprint("data/shard-", (i+random.IntN(6)/5)%2)) // mostly its own
			}
		}
	}
	s.awaitSafety()
	s.stalled.Store(true)
	checkpoint(step/100*100 + 100)
	b.open(s.way.URL)
	b.shows("#moves", "3 running", "1 queued")
	b.until(`[...document.querySelectorAll("#moves .amount")].filter(e => e.innerText !== "0%").length === 3`)
	b.useTheme("light")
	b.photograph("../../docs/dashboard.png")
	b.look("readme")
	s.stalled.Store(false)
	s.awaitSafety()
}
