version: "2"

run:
  build-tags: [guest]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
  settings:
    forbidigo:
      forbid:
        - {pattern: '^synctest\.Test$', msg: use bubble.Test}
    misspell:
      ignore-rules: [exportfs]
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way. Any package may use the leaf packages under internal/.
    depguard:
      rules:
        namespace:
          files: ["${base-path}/internal/namespace/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/internal/objectives, desc: namespace knows no other room}
            - {pkg: github.com/terracefs/terrace/internal/tiers, desc: namespace knows no other room}
            - {pkg: github.com/terracefs/terrace/internal/policies, desc: namespace knows no other room}
            - {pkg: github.com/terracefs/terrace/internal/nfs$, desc: namespace knows no other room}
        objectives:
          files: ["${base-path}/internal/objectives/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/internal/namespace, desc: objectives knows no other room}
            - {pkg: github.com/terracefs/terrace/internal/tiers, desc: objectives knows no other room}
            - {pkg: github.com/terracefs/terrace/internal/policies, desc: objectives knows no other room}
            - {pkg: github.com/terracefs/terrace/internal/nfs$, desc: objectives knows no other room}
        tiers:
          files: ["${base-path}/internal/tiers/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/internal/namespace, desc: tiers knows only the wire packages}
            - {pkg: github.com/terracefs/terrace/internal/objectives, desc: tiers knows only the wire packages}
            - {pkg: github.com/terracefs/terrace/internal/policies, desc: tiers knows only the wire packages}
            - {pkg: github.com/terracefs/terrace/internal/nfs$, desc: tiers knows only the wire packages}
        policies:
          files: ["${base-path}/internal/policies/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/internal/nfs$, desc: declare a small interface instead}
        nfs:
          files: ["${base-path}/internal/nfs/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/internal/objectives, desc: declare a small interface instead}
            - {pkg: github.com/terracefs/terrace/internal/policies, desc: declare a small interface instead}
        wire:
          files: ["${base-path}/internal/xdr/**", "${base-path}/internal/rpc/**", "${base-path}/internal/nfs3/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/internal/namespace, desc: the wire packages know no room}
            - {pkg: github.com/terracefs/terrace/internal/objectives, desc: the wire packages know no room}
            - {pkg: github.com/terracefs/terrace/internal/tiers, desc: the wire packages know no room}
            - {pkg: github.com/terracefs/terrace/internal/policies, desc: the wire packages know no room}
            - {pkg: github.com/terracefs/terrace/internal/nfs$, desc: the wire packages know no room}
        product:
          files: ["$all", "!${base-path}/integration/**", "!$test"]
          deny:
            - {pkg: github.com/terracefs/terrace/integration, desc: only for tests}
            - {pkg: github.com/terracefs/terrace/internal/testenv, desc: only for tests}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/terracefs/terrace]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
