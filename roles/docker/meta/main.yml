---
galaxy_info:
  role_name: docker
  namespace: rackctl
  author: rackctl maintainers
  description: Docker with NVIDIA's runtime, and its data on the pool
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
