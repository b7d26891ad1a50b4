version: "2"

run:
  build-tags: [live]
  allow-parallel-runners: true

linters:
  default: standard
  exclusions:
    # Unchecked errors of Close, Flush and printing to a terminal, which Go code customarily leaves.
    presets: [std-error-handling]
    paths: [node_modules]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
