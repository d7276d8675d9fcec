---
galaxy_info:
  role_name: base
  namespace: rackctl
  author: rackctl maintainers
  description: Clock, apt proxy, limits, CPU governor, and no unattended upgrades
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
