---
galaxy_info:
  role_name: mounts
  namespace: rackctl
  author: rackctl maintainers
  description: NFS and other shared file systems
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
