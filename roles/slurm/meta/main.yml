---
galaxy_info:
  role_name: slurm
  namespace: rackctl
  author: rackctl maintainers
  description: munge with slurmd on a node, or with slurmctld on a service host
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
