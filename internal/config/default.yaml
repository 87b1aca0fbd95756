# Applies when no file is given. Paths start at the user's state folder.
data: .
shares:
  - name: data
volumes:
  - {name: local, url: volumes/local, tier: nvme}
