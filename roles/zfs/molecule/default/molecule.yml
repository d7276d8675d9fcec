---
platforms:
  - name: rackctl-molecule-zfs
