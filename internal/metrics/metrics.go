// Package metrics gives Prometheus the figures of an mds or a mover. A label's values come from the
// configuration or from a fixed list, and never from a client, a mover or a file.
package metrics

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/terracefs/terrace/internal/report"
	"github.com/terracefs/terrace/internal/version"
)

const prefix = "terrace_"

// ForMDS serves the metrics of an mds, and of the mover inside it unless that is nil.
func ForMDS(status func() (report.Status, error), p Protocols, mover func() report.MoverStatus) http.Handler {
	return handler(func() ([]prometheus.Collector, error) {
		now, err := status()
		all := []prometheus.Collector{ofMDS(now), p.NFS.durations, p.NFS.errors, p.NFS3.counts, p.S3.counts}
		if mover != nil {
			all = append(all, ofMover(mover()))
		}
		return all, err
	})
}

// ForMover serves the metrics of a mover.
func ForMover(status func() report.MoverStatus) http.Handler {
	return handler(func() ([]prometheus.Collector, error) { return []prometheus.Collector{ofMover(status())}, nil })
}

// handler serves what a function gives at each scrape, with the figures of the process itself.
func handler(gather func() ([]prometheus.Collector, error)) http.Handler {
	process := []prometheus.Collector{
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		samples{newFamily("build_info", "Always 1.", "version").of(1, version.String())},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		own, err := gather()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(append(own, process...)...)
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
}

// family is a metric, whatever its labels' values.
type family struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

// newFamily takes a name that ends in _total for a counter's, as Prometheus does.
func newFamily(name, help string, labels ...string) family {
	f := family{prometheus.NewDesc(prefix+name, help, labels, nil), prometheus.GaugeValue}
	if strings.HasSuffix(name, "_total") {
		f.kind = prometheus.CounterValue
	}
	return f
}

func (f family) of(value int64, labels ...string) prometheus.Metric {
	for i, label := range labels {
		labels[i] = report.Path(label) // a label must be UTF-8
	}
	return prometheus.MustNewConstMetric(f.desc, f.kind, float64(value), labels...)
}

// single is a metric that has no labels.
func single[N int | int64](name, help string, value N) prometheus.Metric {
	return newFamily(name, help).of(int64(value))
}

// samples is a collector for one scrape.
type samples []prometheus.Metric

func (samples) Describe(chan<- *prometheus.Desc) {}

func (all samples) Collect(out chan<- prometheus.Metric) {
	for _, s := range all {
		out <- s
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
