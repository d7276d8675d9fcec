---
argument_specs:
  main:
    short_description: Prometheus with the site's nodes, alert rules and a Grafana dashboard
    options:
      monitoring_nodes:
        description: What to scrape, each with name, address, rack and gpus. By default every node that has been ready.
        type: list
        elements: dict
      monitoring_node_port:
        description: The nodes' node exporter, by default at node_exporter_port.
        type: int
      monitoring_gpu_port:
        description: The nodes' DCGM exporter, by default at dcgm_exporter_port.
        type: int
      monitoring_port:
        description: The port of Prometheus.
        type: int
        default: 9090
      monitoring_scrape_seconds:
        description: How often to scrape.
        type: int
        default: 30
      monitoring_retention:
        description: How long samples are kept.
        type: str
        default: 30d
      monitoring_alertmanagers:
        description: Where to send alerts, each as HOST:PORT.
        type: list
        elements: str
        default: []
      monitoring_dashboard_file:
        description: Where to put the dashboard. The role does not install Grafana.
        type: path
        default: /var/lib/grafana/dashboards/rackctl.json
      monitoring_versions:
        description: The version of Prometheus for each release.
        type: dict
        default: {jammy: 2.31.2, noble: 2.45.3, bookworm: 2.42.0}
