---
- name: Restart the node exporter
  ansible.builtin.systemd_service:
    name: prometheus-node-exporter
    state: restarted
  when: not ansible_check_mode
