---
platforms:
  - name: rackctl-molecule-infiniband
