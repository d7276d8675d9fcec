---
platforms:
  - name: rackctl-molecule-node-exporter
