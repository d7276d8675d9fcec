---
- name: Destroy the containers
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove each container
      ansible.builtin.command:
        argv: [rackctl, lab, container, remove, "{{ item.name }}"]
      loop: "{{ molecule_yml.platforms }}"
      changed_when: true
