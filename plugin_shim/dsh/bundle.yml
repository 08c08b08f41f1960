# jev-compaction for DeepSeek Harness: the row that `dsh plugin add` gives a profile.
- insert:
    - id: jev-compaction
      name: jev-compaction
