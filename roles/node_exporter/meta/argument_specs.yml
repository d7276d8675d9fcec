---
argument_specs:
  main:
    short_description: The Prometheus node exporter, from the distribution's package
    options:
      node_exporter_versions:
        description: The exporter's version for each release. The distribution's own revisions of it are accepted.
        type: dict
        default: {jammy: 1.3.1, noble: 1.7.0, bookworm: 1.5.0}
      node_exporter_address:
        description: The IP address to listen on.
        type: str
        default: 0.0.0.0
      node_exporter_port:
        description: The port to listen on.
        type: int
        default: 9100
      node_exporter_enabled_collectors:
        description: Collectors to turn on, beside the default ones.
        type: list
        elements: str
        default: [systemd]
      node_exporter_disabled_collectors:
        description: Default collectors to turn off.
        type: list
        elements: str
        default: []
      node_exporter_textfile_folder:
        description: Metrics in *.prom files here are served too.
        type: path
        default: /var/lib/prometheus/node-exporter
