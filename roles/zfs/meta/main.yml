---
galaxy_info:
  role_name: zfs
  namespace: rackctl
  author: rackctl maintainers
  description: A compressed RAIDZ pool over the data drives
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
