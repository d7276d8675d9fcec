---
slurm_is_the_controller: "{{ rackctl_slurm_cluster is defined }}"
slurm_pin: "{{ slurm_package_versions[ansible_facts.distribution_release] }}-*"
slurm_own_packages: "{{ slurm_controller_packages if slurm_is_the_controller else slurm_node_packages }}"
