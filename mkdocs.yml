site_name: Actum
site_description: An append-only, signed log that says under whose authority an AI agent acted.

# This theme comes with MkDocs. Without highlight.js it loads nothing from other hosts.
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3

strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      permalink: true

nav:
  - Start:
      - Contents: index.md
      - Installing: installing.md
      - Tutorial: tutorial.md
      - Concepts: concepts.md
  - Running agents:
      - guides/limits.md
      - guides/frameworks.md
      - guides/coding-agents.md
      - guides/mcp.md
      - guides/typescript.md
      - guides/recorder.md
      - guides/deploying.md
      - guides/failover.md
      - guides/many-hosts.md
      - guides/on-call.md
      - guides/keys.md
      - guides/backups.md
  - Auditing and keeping:
      - guides/verifying.md
      - guides/evidence.md
      - guides/witnesses.md
      - guides/importing.md
      - guides/retention.md
      - guides/personal-data.md
      - guides/archives.md
      - guides/disputes.md
  - Reference:
      - reference/cli.md
      - reference/commands.md
      - reference/api.md
      - reference/python.md
      - reference/limits.md
      - reference/integrations.md
      - reference/gateway.md
      - reference/typescript.md
      - reference/recorder.md
      - reference/failover.md
      - reference/hosts.md
      - reference/on-call.md
      - reference/console.md
      - reference/keys.md
      - reference/operations.md
      - reference/evidence.md
      - reference/anchors.md
      - reference/archive.md
      - reference/bulk.md
      - reference/retention.md
      - reference/payloads.md
      - reference/personal-data.md
      - reference/importing.md
      - reference/tribunal.md
  - Security and performance:
      - security.md
      - performance.md
  - Specifications:
      - spec/format.md
      - spec/protocol.md
  - Contributing:
      - contributing/index.md
      - contributing/architecture.md
      - contributing/testing.md
