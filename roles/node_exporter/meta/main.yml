---
galaxy_info:
  role_name: node_exporter
  namespace: rackctl
  author: rackctl maintainers
  description: The Prometheus node exporter
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy]}
    - {name: Debian, versions: [bookworm]}
dependencies: []
