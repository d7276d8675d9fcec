---
platforms:
  - name: rackctl-molecule-node-exporter
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-node-exporter:
        node_exporter_port: 9200
        node_exporter_disabled_collectors: [loadavg]
        node_exporter_textfile_folder: /var/lib/metrics
