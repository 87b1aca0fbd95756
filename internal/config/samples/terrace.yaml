# Terrace's configuration. As it stands, it runs on this machine alone and without root:
#
#   mds serve --config terrace.yaml
#
# Relative paths start at this file. docs/configuration.md describes every key.

data: state                     # metadata and the tokens
objectives: objectives.yaml     # where files belong, and how safe they must be

nfs:
  listen: 127.0.0.1:2049        # 0.0.0.0:2049 serves other hosts too
api:
  listen: 127.0.0.1:7049        # REST, for the mds commands and for movers

backup:                         # of the metadata
  to: store
  schedule: "@hourly"
scrub:                          # verifies checksums
  schedule: "@weekly"

repair_after: 10m               # a volume unreachable this long has its copies made again elsewhere
delete_after: 2h                # how long unneeded backing objects are kept

shares:
  - name: data                  # mount -t nfs -o vers=4.2 127.0.0.1:/data /mnt
    # clients: [10.0.0.0/24]    # default: loopback only
    # root_squash: false        # default: true, except from loopback
    # quota: {nvme: 10TiB, files: 50M}

volumes:
  # Two folders, to try tiering with. They share one host, and a file counts as safe only with a
  # copy somewhere else: for real data, make store a NAS or a bucket.
  - {name: fast, url: volumes/fast, tier: nvme}
  - {name: store, url: volumes/store, tier: nas}

  # The NVMe of GPU hosts, each exported by its own kernel and named after its host:
  # - {url: "nfs://gpu[01-08]/nvme", tier: nvme, labels: {rack: a}}

  # A NAS:
  # - {name: filer, url: "nfs://nas1/vol/terrace", tier: nas}

  # A bucket, with credentials from the usual AWS_* variables and files:
  # - {name: archive, url: "s3://bucket/prefix", endpoint: "https://s3.example.com", tier: s3}
