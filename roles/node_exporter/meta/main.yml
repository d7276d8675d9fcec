---
galaxy_info:
  role_name: node_exporter
  namespace: rackctl
  author: rackctl maintainers
  description: The Prometheus node exporter, from the distribution's package
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
