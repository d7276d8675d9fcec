---
argument_specs:
  main:
    short_description: munge with slurmd on a node, or with slurmctld on a service host
    description: The `slurm` section of site.yml turns it on, and says which nodes there are. See docs/slurm.md.
    options:
      slurm_munge_key:
        description: The cluster's key, of 32 to 1024 bytes, in base64. Keep it in the vault.
        type: str
        no_log: true
        default: ""
      slurm_package_versions:
        description: Slurm's version for each release. The packager's own revisions of it are accepted.
        type: dict
        default: {jammy: 21.08.5, noble: 23.11.4, bookworm: 22.05.8}
      slurm_repository:
        description: An apt repository with another Slurm than the distribution's. Give its url, suite and the URL of its key.
        type: dict
        default: {}
      slurm_node_packages:
        description: The packages with slurmd and the commands. SchedMD's are slurm-smd-slurmd and slurm-smd-client.
        type: list
        elements: str
        default: [slurmd, slurm-client]
      slurm_controller_packages:
        description: The packages with slurmctld and the commands. SchedMD's are slurm-smd-slurmctld and slurm-smd-client.
        type: list
        elements: str
        default: [slurmctld, slurm-client]
      slurm_controller_port:
        description: The port on which slurmctld listens.
        type: int
        default: 6817
      slurm_node_files:
        description: >-
          The text of files for a node's /etc/slurm, by name. With a slurm.conf among them, the node takes no
          configuration from the controller.
        type: dict
        default: {}
      slurm_settings:
        description: For the controller. Lines of slurm.conf to add or replace, by name. Null takes one out.
        type: dict
        default: {}
      slurm_partition_settings:
        description: For the controller. The same for each partition's line, by the partition's name.
        type: dict
        default: {}
