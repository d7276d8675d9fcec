---
# An example to replace. Restart nothing that jobs use unless rackctl_may_disrupt is true.
- name: Write a greeting
  ansible.builtin.copy:
    dest: /etc/new_role
    mode: "0644"
    content: |
      {{ new_role_text }} {{ inventory_hostname }}
