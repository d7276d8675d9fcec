---
galaxy_info:
  role_name: users
  namespace: rackctl
  author: rackctl maintainers
  description: Accounts and groups with fixed ids, SSH keys and sudo
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
