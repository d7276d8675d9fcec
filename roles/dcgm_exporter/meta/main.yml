---
galaxy_info:
  role_name: dcgm_exporter
  namespace: rackctl
  author: rackctl maintainers
  description: DCGM, and its exporter in a container
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
