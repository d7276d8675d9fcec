---
# For a large lab, where Ansible's own cost would hide everything else.
- name: Wait as long as the roles would take
  hosts: nodes
  connection: local
  gather_facts: false
  vars_files: [settings.yml]
  tasks:
    - name: Wait
      ansible.builtin.pause:
        seconds: "{{ lab_configure_seconds | round(0, 'ceil') | int }}"

    - name: Count each node as configured
      ansible.builtin.debug:
        msg: No role was applied.
