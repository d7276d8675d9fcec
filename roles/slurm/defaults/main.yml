---
slurm_munge_key: ""
slurm_package_versions: {jammy: 21.08.5, noble: 23.11.4, bookworm: 22.05.8}
slurm_repository: {}
slurm_node_packages: [slurmd, slurm-client]
slurm_controller_packages: [slurmctld, slurm-client]
slurm_controller_port: 6817
slurm_node_files: {}
slurm_settings: {}
slurm_partition_settings: {}
