# Datasets live on the NAS until prolog.sh stages them. Results are written to
# the job's own NVMe, and made safe off the host.
objectives:
  - name: datasets-live-on-the-nas
    path: /ai/datasets
    place_on: nas

  - name: results-are-safe
    path: /ai/results
    durability: 6
    within: 5m
    priority: 10
