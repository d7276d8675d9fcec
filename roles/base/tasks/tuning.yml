---
- name: Raise the limits of logins
  ansible.builtin.template:
    src: limits.conf.j2
    dest: /etc/security/limits.d/90-rackctl.conf
    mode: "0644"

- name: Raise the limits of services
  ansible.builtin.template:
    src: system.conf.j2
    dest: /etc/systemd/system.conf.d/90-rackctl.conf
    mode: "0644"
  notify: Make systemd read its settings

- name: Install the unit that sets the CPU governor
  ansible.builtin.template:
    src: cpu-governor.service.j2
    dest: /etc/systemd/system/cpu-governor.service
    mode: "0644"
  register: base_governor_unit

- name: Set the CPU governor, now and at each boot
  ansible.builtin.systemd_service:
    name: cpu-governor
    enabled: true
    state: "{{ 'restarted' if base_governor_unit is changed else 'started' }}"
    daemon_reload: "{{ base_governor_unit is changed }}"
  # In check mode the unit may not exist yet.
  when: not (ansible_check_mode and base_governor_unit is changed)
