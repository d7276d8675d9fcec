---
galaxy_info:
  role_name: firmware
  namespace: rackctl
  author: rackctl maintainers
  description: The profile's firmware, rolled out in waves
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: []
