---
- name: Make the node its own controller
  hosts: all
  become: true
  gather_subset: ["!all", "!min", distribution]
  vars: {rackctl_slurm_cluster: "{{ test_cluster }}"}
  roles:
    - slurm
