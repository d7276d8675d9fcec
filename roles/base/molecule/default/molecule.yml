---
platforms:
  - name: rackctl-molecule-base
