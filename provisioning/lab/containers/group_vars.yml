---
# What makes the roles fit the lab's containers: stand-ins for the hardware and the vendors' repositories.
rackctl_sysfs: /run/stand-in/sys
# The most that a container is allowed.
base_open_files: 4096
docker_locked_memory: 65536

infiniband_doca_repository: http://127.0.0.1:8099/doca
nvidia_driver_repository: http://127.0.0.1:8099/cuda
nvidia_driver_key: http://127.0.0.1:8099/cuda/3bf863cc.pub
docker_repository: http://127.0.0.1:8099/docker
docker_toolkit_repository: http://127.0.0.1:8099/toolkit
docker_toolkit_key: http://127.0.0.1:8099/toolkit/gpgkey
dcgm_exporter_registry: 127.0.0.1:8099

# zfs-fuse knows few properties, and Docker cannot run on it.
zfs_create_options: {}
zfs_compatibility: ""
zfs_properties: {compression: gzip, atime: "off"}
zfs_datasets: {docker: {}, scratch: {recordsize: 64K}}
docker_data_root: /srv/docker
