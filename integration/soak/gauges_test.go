package soak

import (
	"bufio"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/terracefs/terrace/internal/nap"
)

// gauge is a metric that must not grow by more than a fifth, and its slack.
type gauge struct {
	name        string
	unit, slack float64
}

var watched = []gauge{
	{"go_memstats_heap_inuse_bytes", 1 << 20, 8},
	{"process_resident_memory_bytes", 1 << 20, 8},
	{"go_goroutines", 1, 10},
	{"process_open_fds", 1, 10},
}

// gauges holds each program's scrapes, of which one that failed is nil.
type gauges struct {
	site    *site
	scrapes map[string][]map[string]float64
}

func newGauges(s *site) *gauges { return &gauges{s, map[string][]map[string]float64{}} }

func (g *gauges) watch(ctx context.Context, every time.Duration) {
	for nap.Sleep(ctx, every) {
		for program, address := range map[string]string{"mds": g.site.api, "mover": g.site.watch} {
			g.scrapes[program] = append(g.scrapes[program], g.scrape(ctx, address))
		}
	}
}

func (g *gauges) scrape(ctx context.Context, address string) map[string]float64 {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return nil
	}
	req.Header.Set("Authorization", "Bearer "+g.site.token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	values := map[string]float64{}
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		name, text, _ := strings.Cut(lines.Text(), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			values[name] = value
		}
	}
	return values
}

// requireFlat compares the medians of the last sixth of the run and of the fourth, by when the mds has warmed up.
func (g *gauges) requireFlat(t *testing.T) {
	for _, program := range []string{"mds", "mover"} {
		scrapes := g.scrapes[program]
		for _, w := range watched {
			var sixths [6]float64
			for i := range sixths {
				sixths[i] = median(scrapes[i*len(scrapes)/6:(i+1)*len(scrapes)/6], w.name) / w.unit
			}
			t.Logf("%-5s %-30s %4.0f", program, w.name, sixths)
			if early, late := sixths[3], sixths[5]; early == 0 || late == 0 || late > 1.2*early+w.slack {
				t.Errorf("%s of the %s went from %.0f to %.0f", w.name, program, early, late)
			}
		}
	}
}

func median(scrapes []map[string]float64, name string) float64 {
	var values []float64
	for _, scrape := range scrapes {
		if value, ok := scrape[name]; ok {
			values = append(values, value)
		}
	}
	if slices.Sort(values); len(values) == 0 {
		return 0
	}
	return values[len(values)/2]
}
