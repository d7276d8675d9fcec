---
argument_specs:
  main:
    short_description: The kernel that a node boots, with its modules built and checked first
    options:
      boot_kernel_version:
        description: >-
          As `uname -r` prints it, such as 5.15.0-164-generic. With none, the node has the kernel that it was installed with.
        type: str
        default: ""
      boot_kernel_packages:
        description: >-
          The packages of a kernel, without its version. The first must bring /boot/config-VERSION. By default the
          distribution's modules, image and headers.
        type: list
        elements: str
