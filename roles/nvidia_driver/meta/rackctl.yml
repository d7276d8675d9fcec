---
disturbs_jobs:
  - driver
  - Fabric Manager
  - nvidia_driver_packages
  - nvidia_driver_module_options
  - nvidia_driver_fabric_manager
  - nvidia_driver_gpudirect
  - nvidia_driver_acs_off
  - templates/modprobe.conf.j2
  # nvidia_peermem is built again for another OFED.
  - infiniband_doca_version
  - infiniband_stack
packages:
  - name: driver
    packages: ["{{ nvidia_driver_packages[0] }}", module nvidia]
    version: "{{ nvidia_driver_version }}"
    when: "{{ nvidia_driver_gpus | string != '0' }}"
  - name: Fabric Manager
    packages: [nvidia-fabricmanager, "nvidia-fabricmanager-[0-9]*"]
    version: "{{ nvidia_driver_version }}"
    when: "{{ nvidia_driver_gpus | string != '0' and nvidia_driver_fabric_manager | bool }}"
