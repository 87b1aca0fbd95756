# Container images and base models are on every GPU host, and on the NAS.
objectives:
  - name: boot-files-everywhere
    path: /ai/images
    place_on: nas
    place_on_every: nvme
