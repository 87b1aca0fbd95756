objectives:
  - name: everything-is-safe
    durability: 6
    within: 1m

  - name: newest-checkpoints-stay-local
    path: /ai/run/step-*
    complete_when: .metadata
    newest: 2
    place_on: writer

  - name: old-checkpoints-leave-nvme
    path: /ai/run/step-*
    complete_when: .metadata
    except_newest: 2
    exclude_from: nvme
