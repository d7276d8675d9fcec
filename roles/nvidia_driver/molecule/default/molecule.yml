---
platforms:
  - name: rackctl-molecule-nvidia-driver
