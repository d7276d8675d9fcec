---
platforms:
  - name: rackctl-molecule-dcgm-exporter
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-dcgm-exporter:
        dcgm_exporter_port: 9500
