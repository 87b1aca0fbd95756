# The cluster of `mds demo`. Folders stand in for the disks of five machines.
data: state
objectives: objectives.yaml
nfs: {listen: "127.0.0.1:0"}
api: {listen: "127.0.0.1:0"}
mover: {enabled: false}
backup: {to: filer}
delete_after: 1s
shares:
  - name: ai
volumes:
  - {name: gpu1, host: gpu1, url: disks/gpu1, tier: nvme, capacity: 256MiB}
  - {name: gpu2, host: gpu2, url: disks/gpu2, tier: nvme, capacity: 256MiB}
  - {name: gpu3, host: gpu3, url: disks/gpu3, tier: nvme, capacity: 256MiB}
  - {name: gpu4, host: gpu4, url: disks/gpu4, tier: nvme, capacity: 256MiB}
  - {name: filer, host: filer, url: disks/filer, tier: nas, capacity: 1GiB}
