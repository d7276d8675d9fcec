---
galaxy_info:
  role_name: rackctl
  namespace: rackctl
  author: rackctl maintainers
  description: The variables and modules that the other roles share
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: []
