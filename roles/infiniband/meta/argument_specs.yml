---
argument_specs:
  main:
    short_description: DOCA-OFED or in-box RDMA, locked memory, node descriptions and IPoIB
    options:
      infiniband_ports:
        description: >-
          How many InfiniBand ports the node has, by default the profile's count. With 0, the role does nothing.
        type: int
      infiniband_stack:
        description: NVIDIA's DOCA-OFED, or the kernel's own drivers. Changing to inbox does not remove DOCA.
        type: str
        choices: [doca, inbox]
        default: doca
      infiniband_doca_version:
        description: The version of doca-ofed.
        type: str
        default: 3.2.1
      infiniband_doca_repository:
        description: A flat apt repository, by default NVIDIA's for that version. Empty if the node has one already.
        type: str
      infiniband_doca_key:
        description: >-
          The URL of that repository's key, or a list to try in turn. By default, the two beside it that NVIDIA has used.
        type: raw
      infiniband_inbox_packages:
        description: The packages of the in-box stack, by default rdma-core, its tools and the kernel's extra modules.
        type: list
        elements: str
      infiniband_reboot_follows:
        description: Leave the reboot to a later role. The playbook must then include this role's activate.yml.
        type: bool
        default: false
