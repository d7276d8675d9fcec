---
- name: Compare the loaded driver with the installed one
  gpu_hardware:
    sysfs: "{{ rackctl_sysfs }}"
  register: infiniband_loaded

- name: Reboot into the installed driver
  ansible.builtin.include_role:
    name: rackctl
    tasks_from: reboot
  vars:
    rackctl_reboot_reasons: "{{ infiniband_loaded.reboot_for.adapters }}"
  when: infiniband_loaded.reboot_for.adapters | length > 0 and not (infiniband_reboot_follows | bool and rackctl_may_reboot | bool)

- name: Leave the rest until the node has been rebooted
  ansible.builtin.meta: end_role
  when: infiniband_loaded.reboot_for.adapters | length > 0 and (ansible_check_mode or not rackctl_may_reboot | bool)

- name: Keep the adapters named
  current_services:
    units: [{name: rackctl-name-adapters.timer}]

# Whether a port has link is not asked: racks often arrive before their fabric.
- name: Verify that the driver has every port  # noqa: risky-shell-pipe
  ansible.builtin.shell: |
    set -e
    if [ "$(cat {{ rackctl_sysfs | quote }}/module/mlx5_core/srcversion)" != "$(modinfo -F srcversion mlx5_core)" ]; then
      echo "The installed mlx5_core is not the one that loads at boot. See 'dkms status' and 'journalctl -u openibd'." >&2
      exit 1
    fi
    modprobe --all {{ infiniband_modules | join(' ') }}
    /usr/local/sbin/rackctl-name-adapters
    ports=$(grep --files-with-matches InfiniBand {{ rackctl_sysfs | quote }}/class/infiniband/*/ports/*/link_layer | wc -l)
    if [ "$ports" -lt {{ infiniband_ports | int }} ]; then
      echo "The driver has $ports InfiniBand ports, but the profile says {{ infiniband_ports | int }}. See dmesg for mlx5_core." >&2
      exit 1
    fi
  register: infiniband_named
  changed_when: infiniband_named.stdout != ''
  when: not ansible_check_mode

- name: Give the IPoIB interfaces their addresses
  ipoib_addresses:
    ports: "{{ rackctl_ipoib }}"
    sysfs: "{{ rackctl_sysfs }}"
    may_disrupt: "{{ rackctl_may_disrupt }}"
  register: infiniband_ipoib
