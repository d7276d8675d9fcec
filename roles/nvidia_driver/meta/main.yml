---
galaxy_info:
  role_name: nvidia_driver
  namespace: rackctl
  author: rackctl maintainers
  description: NVIDIA's data-centre driver, Fabric Manager, GPUDirect RDMA, and ACS off
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
