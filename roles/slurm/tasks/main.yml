---
- name: Require a controller, a key and a pinned version
  ansible.builtin.assert:
    that:
      - rackctl_slurm_controller | default('') is match('[\w:.-]+\Z')
      - 0 < slurm_controller_port | int < 65536
      - slurm_munge_key | length > 0
      - ansible_facts.distribution_release in slurm_package_versions
    fail_msg: >-
      site.yml must have a `slurm` section, slurm_munge_key must be set for this host, slurm_controller_port must be
      a port, and slurm_package_versions must have a version for {{ ansible_facts.distribution_release }}.
    quiet: true

- name: Install munge and Slurm
  pinned_packages:
    # A host may be a node too, and each part has pins of its own.
    name: "{{ 'slurmctld' if slurm_is_the_controller else 'slurm' }}"
    repository: "{{ slurm_repository }}"
    install: "{{ dict(slurm_own_packages | product([slurm_pin]), munge='*') }}"
    pin: {slurm-*: "{{ slurm_pin }}"}
    hold: [slurm-*, slurmd, slurmctld]
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'replacing' }}"
  register: slurm_install

- name: Run slurmd
  slurm_node:
    name: "{{ inventory_hostname }}"
    munge_key: "{{ slurm_munge_key }}"
    controller: "{{ rackctl_slurm_controller }}"
    port: "{{ slurm_controller_port }}"
    options: "{{ lookup('template', 'slurmd.default.j2') }}"
    unit: "{{ lookup('template', 'slurmd.conf.j2') }}"
    files: "{{ slurm_node_files }}"
    may_disrupt: "{{ rackctl_may_disrupt }}"
    is_in_service: "{{ rackctl_in_service | default(true) }}"
  when: not slurm_is_the_controller and not slurm_install.deferred

- name: Run slurmctld
  slurm_controller:
    cluster: "{{ rackctl_slurm_cluster }}"
    munge_key: "{{ slurm_munge_key }}"
    address: "{{ rackctl_slurm_controller }}"
    port: "{{ slurm_controller_port }}"
    version: "{{ slurm_package_versions[ansible_facts.distribution_release] }}"
    settings: "{{ slurm_settings }}"
    partition_settings: "{{ slurm_partition_settings }}"
    may_disrupt: "{{ rackctl_may_disrupt }}"
  when: slurm_is_the_controller and not slurm_install.deferred
