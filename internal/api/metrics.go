package api

import (
	"context"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/terracefs/terrace/internal/access"
	"github.com/terracefs/terrace/internal/report"
)

// sample is one value of a metric. As Prometheus has it, a name that ends in _total is a counter's.
type sample struct {
	name, help string
	value      int64
	labels     prometheus.Labels
}

// samples is the collector for one scrape.
type samples []sample

func (samples) Describe(chan<- *prometheus.Desc) {}

func (all samples) Collect(out chan<- prometheus.Metric) {
	for _, s := range all {
		kind := prometheus.GaugeValue
		if strings.HasSuffix(s.name, "_total") {
			kind = prometheus.CounterValue
		}
		desc := prometheus.NewDesc("terrace_"+s.name, s.help, nil, s.labels)
		metric, err := prometheus.NewConstMetric(desc, kind, float64(s.value))
		if err != nil {
			metric = prometheus.NewInvalidMetric(desc, err)
		}
		out <- metric
	}
}

// metricsRoute serves a status in Prometheus's formats, with the figures of the process itself.
func metricsRoute[Status any](api huma.API, status func() (Status, error), describe func(Status) samples) {
	op := operation(access.ReadOnly, "GET /metrics", "The status, for Prometheus")
	huma.Register(api, op, func(context.Context, *none) (*huma.StreamResponse, error) {
		now, err := status()
		if err != nil {
			return nil, httpError(err)
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(describe(now), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, w := humago.Unwrap(ctx)
			promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
		}}, nil
	})
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func mdsMetrics(s report.Status) samples {
	all := samples{
		{"build_info", "Always 1.", 1, prometheus.Labels{"version": s.Version}},
		{"files", "Files and folders in all shares.", s.Files, nil},
		{"stored_bytes", "The size of all files, each counted once.", s.Bytes, nil},
		{"at_risk_bytes", "Bytes that are not yet safe.", s.BytesAtRisk, nil},
		{"mds_read_bytes_total", "Bytes that clients read through the mds.", s.BytesRead, nil},
		{"mds_written_bytes_total", "Bytes that clients wrote through the mds.", s.BytesWritten, nil},
		{"clients", "NFS clients.", int64(s.Clients), nil},
		{"grace", "1 while clients reclaim their state after a restart.", oneIf(s.Grace), nil},
		{"warnings", "Warnings in the status.", int64(len(s.Warnings)), nil},
		{"backlog_files", "Files and folders that wait for evaluation or moves.", s.Backlog.Files, nil},
		{"blocked_files", "Files whose objectives cannot be met until something changes.", s.Backlog.Blocked, nil},
		{"scheduled_files", "Files that wait for a schedule.", s.Backlog.Scheduled, nil},
		{"overdue_files", "Files that have failed an objective for longer than its within.", s.Backlog.Overdue, nil},
		{"queued_jobs", "Copies that wait for a mover.", int64(s.Backlog.Queued), nil},
		{"running_jobs", "Copies that movers are making.", int64(s.Backlog.Running), nil},
		{"movers", "Movers that the mds has lately heard from.", int64(len(s.Movers)), nil},
	}
	if s.OldestAtRisk != nil {
		all = append(all, sample{"oldest_at_risk_timestamp_seconds", "Since when a file has been at risk.", s.OldestAtRisk.Since.Unix(), nil})
	}
	if s.LastBackup != nil {
		all = append(all, sample{"last_backup_timestamp_seconds", "When the metadata was last backed up.", s.LastBackup.Taken.Unix(), nil})
	}
	for _, v := range s.Volumes {
		all = append(all, volumeMetrics(v)...)
	}
	for _, h := range s.Hosts {
		all = append(all, sample{"host_up", "1 if any of the host's volumes is up.", oneIf(h.State == report.Up), prometheus.Labels{"host": h.Name}})
	}
	for _, m := range s.Movers {
		all = append(all, sample{"leased_jobs", "Copies that a mover has leased.", int64(m.Running), prometheus.Labels{"mover": m.Name}})
	}
	return all
}

func volumeMetrics(v report.Volume) samples {
	labels := prometheus.Labels{"volume": v.Name, "tier": v.Tier}
	all := samples{
		{"volume_state", "1 for the state that the volume is in.", 1, prometheus.Labels{"volume": v.Name, "tier": v.Tier, "state": v.State}},
		{"volume_copies", "Copies on the volume.", v.Copies, labels},
		{"volume_used_bytes", "The size of those copies.", v.Bytes, labels},
		{"volume_garbage_bytes", "Bytes that wait for deletion.", v.Garbage, labels},
	}
	if v.Total > 0 {
		all = append(all,
			sample{"volume_size_bytes", "The size of a volume that has a limit.", v.Total, labels},
			sample{"volume_free_bytes", "What is left of that size.", v.Free, labels})
	}
	return all
}

func moverMetrics(s report.MoverStatus) samples {
	return samples{
		{"mover_running_jobs", "Copies that the mover is making.", int64(s.Running), nil},
		{"mover_done_jobs_total", "Copies that were committed.", s.Done, nil},
		{"mover_failed_jobs_total", "Copies that failed or were refused.", s.Failed, nil},
		{"mover_moved_bytes_total", "The size of the copies that were committed.", s.BytesMoved, nil},
		{"mover_bytes_per_second", "The speed of copying over the last few seconds.", s.BytesPerSecond, nil},
		{"mover_local_volumes", "Volumes in the mover's own file system.", int64(len(s.LocalVolumes)), nil},
		{"mover_connected", "1 if the mds answers.", oneIf(s.Error == ""), nil},
	}
}
