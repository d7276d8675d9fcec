---
galaxy_info:
  role_name: infiniband
  namespace: rackctl
  author: rackctl maintainers
  description: DOCA-OFED or in-box RDMA, locked memory and node descriptions
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
