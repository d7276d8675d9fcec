---
- name: Check what the role did
  hosts: all
  gather_facts: false
  tasks:
    - name: Require the file, with the node's name in it
      ansible.builtin.command: grep "{{ inventory_hostname }}" /etc/new_role
      changed_when: false
