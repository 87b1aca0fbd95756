# Data goes down the tiers as it falls out of use, or when a volume passes its
# high-water mark, and comes back to the hosts that read it.
objectives:
  - name: data-is-safe
    path: /ai/data
    durability: 6

  - name: what-is-read-comes-back
    path: /ai/data
    when: idle < 1h
    place_on: readers

  - name: idle-data-leaves-nvme
    path: /ai/data
    when: idle > 7d
    exclude_from: nvme

  - name: cold-data-goes-to-s3
    path: /ai/data
    when: idle > 90d
    confine_to: s3
