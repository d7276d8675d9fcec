---
boot_kernel_version: ""
# From Linux 7.0, Ubuntu has no package of extra modules.
boot_kernel_packages: >-
  {{ ['linux-image', 'linux-headers'] if ansible_facts.distribution != 'Ubuntu'
  else ['linux-modules', 'linux-image', 'linux-headers'] if boot_kernel_version.split('.')[0] | int >= 7
  else ['linux-modules', 'linux-image', 'linux-modules-extra', 'linux-headers'] }}
