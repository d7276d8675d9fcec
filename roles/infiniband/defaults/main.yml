---
infiniband_ports: "{{ rackctl_profile.infiniband_ports.count | default(none) }}"
infiniband_stack: doca
infiniband_doca_version: 3.2.1
infiniband_doca_repository: >-
  {{ rackctl_vendor_scheme }}://linux.mellanox.com/public/repo/doca/{{ infiniband_doca_version }}/{{
  ansible_facts.distribution | lower }}{{ ansible_facts.distribution_version.split('.')[0] if
  ansible_facts.distribution == 'Debian' else ansible_facts.distribution_version }}/x86_64
infiniband_doca_key: >-
  {{ [infiniband_doca_repository | replace('http://linux.', 'https://linux.')]
  | product(['doca_keyring.gpg', 'GPG-KEY-Mellanox.pub']) | map('join', '/') }}
# From Linux 7.0, Ubuntu has no package of extra modules.
infiniband_inbox_packages: >-
  {{ ['rdma-core', 'ibverbs-providers', 'ibverbs-utils', 'infiniband-diags', 'perftest'] +
  (['linux-modules-extra-' ~ rackctl_kernel]
  if ansible_facts.distribution == 'Ubuntu' and rackctl_kernel.split('.')[0] | int < 7 else []) }}
infiniband_reboot_follows: false
