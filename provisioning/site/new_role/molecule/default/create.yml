---
- name: Create the containers
  hosts: localhost
  gather_facts: false
  vars:
    key: "{{ molecule_ephemeral_directory }}/id_ed25519"
  tasks:
    - name: Start each container
      ansible.builtin.command:
        argv: [rackctl, lab, container, start, "{{ item.name }}", --key, "{{ key }}", --json]
      loop: "{{ molecule_yml.platforms }}"
      register: started
      changed_when: true

    - name: Tell Molecule how to reach them
      ansible.builtin.copy:
        dest: "{{ molecule_instance_config }}"
        mode: "0600"
        content: "{{ started.results | map(attribute='stdout') | map('from_json') | to_json }}"
