---
- name: Stop the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop it, if it runs
      ansible.builtin.command:
        argv: [rackctl, lab, stop, "--site={{ molecule_ephemeral_directory }}/site"]
        removes: "{{ molecule_ephemeral_directory }}/site/lab/contact.json"
