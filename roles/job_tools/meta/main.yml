---
galaxy_info:
  role_name: job_tools
  namespace: rackctl
  author: rackctl maintainers
  description: py-spy, and the flight recorder's settings for jobs to source
  license: UNLICENSED
  min_ansible_version: "2.19"
  platforms:
    - {name: Ubuntu, versions: [jammy, noble]}
    - {name: Debian, versions: [bookworm]}
dependencies: [{role: rackctl}]
