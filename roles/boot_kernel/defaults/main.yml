---
boot_kernel_version: ""
boot_kernel_packages: >-
  {{ ['linux-modules', 'linux-image', 'linux-modules-extra', 'linux-headers'] if ansible_facts.distribution == 'Ubuntu'
  else ['linux-image', 'linux-headers'] }}
