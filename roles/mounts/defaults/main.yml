---
mounts_file_systems: null
mounts_packages: []
mounts_timeout: 60
