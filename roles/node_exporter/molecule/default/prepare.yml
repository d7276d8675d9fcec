---
- name: Prepare
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Fetch the package lists, as the base role does
      ansible.builtin.apt:
        update_cache: true
