- id: shardcase-check
  name: shardcase check
  description: Validate shardcase case files. It does not start MindSpore.
  entry: shardcase check
  language: python
  files: (^|/)cases/.*\.ya?ml$
  require_serial: true

- id: shardcase-check-system
  name: shardcase check
  description: The same with the shardcase on PATH, which saves pre-commit installing MindSpore.
  entry: shardcase check
  language: system
  files: (^|/)cases/.*\.ya?ml$
  require_serial: true
