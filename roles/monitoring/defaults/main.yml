---
monitoring_nodes: "{{ rackctl_nodes | default([]) }}"
monitoring_node_port: "{{ node_exporter_port | default(9100) }}"
monitoring_gpu_port: "{{ dcgm_exporter_port | default(9400) }}"
monitoring_port: 9090
monitoring_scrape_seconds: 30
monitoring_retention: 30d
monitoring_alertmanagers: []
monitoring_dashboard_file: /var/lib/grafana/dashboards/rackctl.json
monitoring_versions: {jammy: 2.31.2, noble: 2.45.3, bookworm: 2.42.0}
