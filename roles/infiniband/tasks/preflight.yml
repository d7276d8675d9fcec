---
- name: Look at the adapters
  gpu_hardware:
    sysfs: "{{ rackctl_sysfs }}"
  register: infiniband_hardware

- name: Require Secure Boot to be off
  ansible.builtin.assert:
    that: not (infiniband_is_doca and infiniband_hardware.secure_boot)
    fail_msg: >-
      Secure Boot or kernel lockdown is on, so the kernel would refuse DOCA's unsigned modules.
      Turn Secure Boot off in the BIOS, or set infiniband_stack to inbox.
    quiet: true

- name: Require the profile's adapters
  ansible.builtin.assert:
    that: 0 < infiniband_ports | int <= infiniband_hardware.adapters | length
    fail_msg: >-
      {% if infiniband_ports is none %}The profile must give infiniband_ports.count, or 0 for none.{% else
      %}Linux sees {{ infiniband_hardware.adapters | length }} InfiniBand adapters ({{ infiniband_hardware.adapters | join(', ') }}),
      but the profile says {{ infiniband_ports }}. One is not detected, or is in Ethernet mode.{% endif %}
    quiet: true
