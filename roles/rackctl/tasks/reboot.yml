---
# For `rackctl_reboot_reasons`. The caller ends its role if the node may not be rebooted.
- name: Report the reboot that is needed
  ansible.builtin.debug:
    msg: "Needs a drained node: reboot, since {{ rackctl_reboot_reasons | join(' and ') }}"
  when: not rackctl_may_reboot | bool

- name: Reboot
  ansible.builtin.reboot:
    msg: "rackctl: {{ rackctl_reboot_reasons | join(', ') }}"
    reboot_timeout: "{{ rackctl_reboot_seconds }}"
    # The kernel's boot id would do on a server, but does not change in a container.
    boot_time_command: systemctl show --property=UserspaceTimestamp
    test_command: timeout 600 systemctl is-system-running --wait | grep -qE 'running|degraded'
  when: rackctl_may_reboot | bool
