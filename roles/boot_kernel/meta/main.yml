---
galaxy_info:
  role_name: boot_kernel
  namespace: rackctl
  author: rackctl maintainers
  description: The kernel that a node boots, with its modules built and checked first
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
