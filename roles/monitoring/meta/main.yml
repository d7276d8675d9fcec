---
galaxy_info:
  role_name: monitoring
  namespace: rackctl
  author: rackctl maintainers
  description: Prometheus with the site's nodes, alert rules and a Grafana dashboard
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
