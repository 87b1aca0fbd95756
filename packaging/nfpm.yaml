# Read by scripts/package, which sets the variables and fills the folder STAGE.
name: terrace
arch: ${ARCH}
version: ${VERSION}
section: admin
maintainer: The Terrace project
license: Apache-2.0
description: |-
  Shared file system over the NVMe of GPU servers, NAS and S3
  A pNFS metadata server (mds), and workers (mover) that copy and migrate files
  to meet objectives. Clients need only the NFS client of stock Linux.
recommends: [ca-certificates]
rpm:
  buildhost: localhost

# Neither terrace.yaml nor /var/lib/terrace is the package's, so no removal or upgrade touches them.
contents:
  - {src: "${STAGE}/mds", dst: /usr/bin/mds, expand: true, file_info: {mode: 0755}}
  - {src: "${STAGE}/mover", dst: /usr/bin/mover, expand: true, file_info: {mode: 0755}}
  - {src: packaging/systemd/*, dst: /usr/lib/systemd/system/, file_info: {mode: 0644}}
  - {dst: /etc/terrace, type: dir, file_info: {mode: 0755}}
  - {src: packaging/etc/*, dst: /etc/terrace/, type: config|noreplace, file_info: {mode: 0600}}

  - {src: "${STAGE}/bash/*", dst: /usr/share/bash-completion/completions/, expand: true}
  - {src: "${STAGE}/fish/*", dst: /usr/share/fish/vendor_completions.d/, expand: true}
  - {src: "${STAGE}/zsh/*", dst: /usr/share/zsh/vendor-completions/, expand: true, packager: deb}
  - {src: "${STAGE}/zsh/*", dst: /usr/share/zsh/site-functions/, expand: true, packager: rpm}

  - {src: "${STAGE}/doc", dst: /usr/share/doc/terrace, type: tree, expand: true}
  # These are the places that are kept where documents are left out, as in containers.
  - {src: "${STAGE}/copyright", dst: /usr/share/doc/terrace/copyright, expand: true, packager: deb}
  - {src: "${STAGE}/copyright", dst: /usr/share/licenses/terrace/LICENSE, type: license, expand: true, packager: rpm}
  - {dst: /usr/share/licenses/terrace, type: dir, packager: rpm}

scripts:
  postinstall: packaging/scripts/reload-units
  preremove: packaging/scripts/stop-units
  postremove: packaging/scripts/reload-units
