# Where files belong, and how safe they must be. All objectives that match a file apply together.
#
#   mds validate objectives.yaml    checks this file
#   mds apply objectives.yaml       puts it in force
#
# docs/objectives.md describes every key, and docs/jobs.md has whole examples.

objectives:
  # Six nines take a copy on a NAS or in S3, or copies on two NVMe hosts.
  - name: everything-is-safe
    durability: 6

  # - name: newest-checkpoints-stay-with-their-writer
  #   path: /data/runs/*/checkpoint-*
  #   complete_when: trainer_state.json
  #   newest: 2
  #   place_on: writer

  # - name: finished-runs-leave-nvme
  #   path: /data/finished
  #   exclude_from: nvme

  # - name: boot-files-on-every-host
  #   path: /data/images
  #   place_on_every: nvme

  # - name: cold-files-leave-nvme-at-night
  #   path: /data/datasets
  #   when: idle > 30d and size > 1MiB
  #   schedule: "0 2 * * *"
  #   exclude_from: nvme
