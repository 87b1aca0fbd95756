# Prometheus alert rules for Terrace. They expect the jobs terrace-mds and terrace-mover of docs/monitoring.md.
groups:
  - name: terrace
    rules:
      - alert: TerraceDown
        expr: up{job="terrace-mds"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The mds at {{ $labels.instance }} does not answer, or refuses Prometheus's token."

      - alert: TerraceDataAtRisk
        expr: time() - terrace_oldest_at_risk_timestamp_seconds > 3600
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A file has not been safe for {{ $value | humanizeDuration }}. `mds status` names it, and `mds explain` says why."

      - alert: TerraceObjectivesOverdue
        expr: terrace_overdue_files > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files have failed an objective for longer than it allows. See `mds status`."

      - alert: TerraceFilesBlocked
        expr: terrace_blocked_files > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files cannot meet their objectives until something changes. See `mds status`."

      - alert: TerraceVolumeDown
        expr: terrace_volume_up + terrace_volume_paused + terrace_volume_lost == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Volume {{ $labels.volume }} does not answer. Bring it back, or run `mds volume lost`."

      - alert: TerraceTierNearlyFull
        expr: sum by (instance, tier) (terrace_volume_free_bytes) / sum by (instance, tier) (terrace_volume_size_bytes) < 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.tier }} tier has {{ $value | humanizePercentage }} free. Add volumes, or let files leave it."

      - alert: TerraceBackupOld
        expr: time() - terrace_last_backup_timestamp_seconds > 3 * 3600
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The metadata has had no backup for three hours. See `mds status`."

      - alert: TerraceNoMover
        expr: terrace_movers == 0 and terrace_queued_jobs > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Copies are waiting, and no mover is running."

      - alert: TerraceMoverCutOff
        expr: terrace_mover_connected == 0 or up{job="terrace-mover"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The mover at {{ $labels.instance }} is down, cannot reach the mds, or has a token that has ended."

      - alert: TerraceCopiesFailing
        expr: rate(terrace_mover_failed_jobs_total[15m]) > rate(terrace_mover_done_jobs_total[15m])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Most copies fail at {{ $labels.instance }}. `mds status` shows the last failure."

      - alert: TerraceClientErrors
        expr: increase(terrace_nfs_errors_total{status=~"5|28"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "NFS clients are being given error {{ $labels.status }} (5 is an I/O error, 28 no space). See the mds's log."

      - alert: TerraceSlowMetadata
        expr: >
          histogram_quantile(0.9, sum by (instance, le)
            (rate(terrace_nfs_operation_duration_seconds_bucket{op=~"CREATE|OPEN|REMOVE|RENAME"}[10m]))) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of opens and changes of names take over {{ $value | humanizeDuration }}. Look at the metadata's disk."

      - alert: TerraceWarnings
        expr: terrace_warnings > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "`mds status` has {{ $value }} warnings."
