---
node_exporter_versions: {jammy: 1.3.1, noble: 1.7.0, bookworm: 1.5.0}
node_exporter_address: 0.0.0.0
node_exporter_port: 9100
node_exporter_enabled_collectors: [systemd]
node_exporter_disabled_collectors: []
node_exporter_textfile_folder: /var/lib/prometheus/node-exporter
