---
platforms:
  - name: rackctl-molecule-rackctl
