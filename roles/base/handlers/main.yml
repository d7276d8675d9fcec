---
- name: Restart the time daemon
  ansible.builtin.systemd_service:
    name: "{{ base_time_daemon }}"
    state: restarted

- name: Make systemd read its settings
  ansible.builtin.systemd_service:
    daemon_reload: true
