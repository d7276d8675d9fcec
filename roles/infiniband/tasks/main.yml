---
- name: Leave out a node without InfiniBand
  ansible.builtin.meta: end_role
  when: infiniband_ports | string == '0'

- name: Check the node
  ansible.builtin.import_tasks: preflight.yml

# Before DOCA's repository is added, whose own dkms would take the place of the distribution's.
- name: Install what builds DOCA's modules
  pinned_packages:
    name: dkms
    install: "{{ dict((['dkms', 'linux-headers-' ~ rackctl_kernel] + infiniband_hardware.missing_compilers) | product(['*'])) }}"
    recommends: true
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'installing' }}"
  when: infiniband_is_doca

- name: Install the RDMA stack
  pinned_packages:
    name: doca
    repository: {url: "{{ infiniband_doca_repository if infiniband_is_doca else '' }}", suite: ./, key: "{{ infiniband_doca_key }}"}
    install: >-
      {{ {'doca-ofed': infiniband_doca_version ~ '-*'} if infiniband_is_doca
      else dict(infiniband_inbox_packages | product(['*'])) }}
    hold: "{{ ['doca-*', 'mlnx-*'] if infiniband_is_doca else [] }}"
    follow: [dkms]
    recommends: "{{ infiniband_is_doca }}"
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'installing' if infiniband_is_doca else 'replacing' }}"
  register: infiniband_packages

- name: Leave the rest until the node is drained
  ansible.builtin.meta: end_role
  when: infiniband_packages.deferred

- name: Write the limits, the modules to load and the node descriptions
  config_files:
    files:
      /etc/security/limits.d/80-rackctl-rdma.conf: "{{ lookup('template', 'limits.conf.j2') }}"
      /etc/systemd/system.conf.d/80-rackctl-rdma.conf: "{{ lookup('template', 'system.conf.j2') }}"
      /etc/modules-load.d/rackctl-rdma.conf: "{{ none if infiniband_is_doca else lookup('template', 'modules.conf.j2') }}"
      /usr/local/sbin/rackctl-name-adapters: "{{ lookup('template', 'name-adapters.j2') }}"
      /etc/systemd/system/rackctl-name-adapters.service: "{{ lookup('template', 'name-adapters.service.j2') }}"
      /etc/systemd/system/rackctl-name-adapters.timer: "{{ lookup('template', 'name-adapters.timer.j2') }}"

- name: Stop a check at packages that are not there yet
  ansible.builtin.meta: end_role
  when: ansible_check_mode and infiniband_packages is changed

# It is never started by hand: it reloads the driver, which may also carry this connection.
- name: Load DOCA's drivers at each boot
  ansible.builtin.systemd_service:
    name: openibd
    enabled: true
  when: infiniband_is_doca

- name: Leave the reboot, and what follows it, to the GPU driver
  ansible.builtin.meta: end_role
  when: infiniband_reboot_follows | bool

- name: Activate the adapters
  ansible.builtin.import_tasks: activate.yml
