---
disturbs_jobs:
  - Slurm
  - inventory_hostname
  - rackctl_slurm_controller
  - rackctl_profile.gpus.count
  - slurm_controller_port
  - slurm_munge_key
  - slurm_node_*
  - slurm_package_versions
  - templates/slurmd.*
packages:
  - name: Slurm
    packages: "{{ slurm_node_packages }}"
    version: "{{ slurm_package_versions[ansible_facts.distribution_release] }}"
