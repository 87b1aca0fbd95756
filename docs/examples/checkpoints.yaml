# Ranks write a checkpoint to their own NVMe. It is protected in the background,
# the newest two stay where they were written, and older ones leave.
objectives:
  - name: runs-are-safe
    path: /ai/runs
    durability: 6
    within: 10m

  - name: newest-checkpoints-stay-local
    path: &checkpoints /ai/runs/*/{checkpoint-,step-,global_step,iter_}*
    complete_when: &markers
      - .metadata                              # PyTorch DCP
      - trainer_state.json                     # Hugging Face
      - ../latest                              # DeepSpeed
      - ../latest_checkpointed_iteration.txt   # Megatron
    newest: 2
    when: age < 7d
    place_on: writer

  - name: old-checkpoints-leave-nvme
    path: *checkpoints
    complete_when: *markers
    except_newest: 2
    exclude_from: nvme
