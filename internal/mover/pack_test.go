package mover_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/terracefs/terrace/internal/bubble"
)

func newPackingSite(t *testing.T, bandwidth map[string]int64) *site {
	s := newSite(t, bandwidth)
	_, err := s.engine.Apply("test.yaml", []byte("objectives: [{name: a, place_on: nas, pack: true}]"))
	s.Must(err)
	return s
}

func TestSmallFilesWaitBrieflyForCompany(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := newPackingSite(t, nil)
		s.startMover("a", 4)
		time.Sleep(3 * time.Second)
		s.Write("/ai/a", "gpu1", "a")
		time.Sleep(100 * time.Millisecond)
		s.Write("/ai/b", "gpu1", "b")
		time.Sleep(400 * time.Millisecond)
		synctest.Wait()
		if a, b := s.Copy("/ai/a", "nas"), s.Copy("/ai/b", "nas"); !a.Packed() || a.Pack != b.Pack {
			t.Fatalf("the copies are %+v and %+v", a, b)
		}
	})
}

func TestPacksKeepToTheBandwidth(t *testing.T) {
	const files, size, limit = 12, 200 << 10, 2 * mib
	bubble.Test(t, func(t *testing.T) {
		s := newPackingSite(t, map[string]int64{"nas": limit})
		for i := range files {
			s.Write(fmt.Sprint("/ai/", i), "gpu1", strings.Repeat("x", size))
		}
		s.startMover("a", 4)
		for start := time.Now(); !s.engine.Idle(t.Context()); time.Sleep(50 * time.Millisecond) {
			elapsed, passed := time.Since(start).Seconds(), s.traffic["nas"].Load()
			if float64(passed) > limit*(elapsed+0.2) || elapsed > 2*files*size/limit+2 {
				t.Fatalf("%d bytes have passed after %.2f s", passed, elapsed)
			}
		}
		if passed := s.traffic["nas"].Load(); passed < 2*files*size {
			t.Fatalf("only %d bytes have passed", passed)
		}
	})
}
