package policies

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/terracefs/terrace/internal/report"
)

func TestFirstJobsAreThoseOfAFullSort(t *testing.T) {
	var all []report.Job
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(100) {
		all = append(all, report.Job{Path: fmt.Sprint("/ai/", i), State: []string{"running", "queued"}[min(i%10, 1)]})
	}
	sorted := slices.SortedFunc(slices.Values(all), compareJobs)
	for limit, want := range map[int]int{0: 100, 1: 1, 7: 7, 50: 50, 99: 99, 1000: 100} {
		first := firstJobs{limit: limit}
		for _, j := range all {
			first.add(j)
		}
		if first.trim(); !slices.Equal(first.jobs, sorted[:want]) || first.jobs[0].State != "running" {
			t.Errorf("with a limit of %d: %+v", limit, first.jobs)
		}
	}
}
