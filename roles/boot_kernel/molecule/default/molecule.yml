---
platforms:
  - name: rackctl-molecule-boot-kernel
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-boot-kernel:
        boot_kernel_version: 6.8.0-90-generic
