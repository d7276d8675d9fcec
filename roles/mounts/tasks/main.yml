---
- name: Leave the mounts alone until the site lists them
  ansible.builtin.meta: end_role
  when: mounts_file_systems is none

- name: Install the clients
  pinned_packages:
    name: mounts
    install: "{{ dict(mounts_clients | product(['*'])) }}"
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'finishing' }}"

- name: Mount the file systems, now and at each boot
  shared_mounts:
    file_systems: "{{ mounts_file_systems }}"
    timeout: "{{ mounts_timeout }}"
    may_disrupt: "{{ rackctl_may_disrupt }}"
  register: mounts_converged
