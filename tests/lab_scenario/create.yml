---
- name: Start a lab with two nodes in service
  hosts: localhost
  gather_facts: false
  environment:
    RACKCTL_SITE: "{{ molecule_ephemeral_directory }}/site"
  tasks:
    - name: Start the lab, and take its nodes in
      ansible.builtin.command:
        cmd: "rackctl {{ item }}"
      loop:
        - lab start --nodes 2 --installed --outdated --speed 1200
        - adopt gpu[001-002] --yes
      changed_when: true
