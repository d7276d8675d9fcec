---
galaxy_info:
  role_name: cache
  namespace: rackctl
  author: rackctl maintainers
  description: An apt cache and pull-through Docker registries
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
