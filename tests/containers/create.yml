---
- name: Create the containers
  hosts: localhost
  gather_facts: false
  vars:
    key: "{{ molecule_ephemeral_directory }}/id_ed25519"
  tasks:
    - name: Start each container
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", "{{ playbook_dir }}/start_node.py", "{{ item.name }}", "{{ key }}"]
      loop: "{{ molecule_yml.platforms }}"
      register: started
      changed_when: true

    - name: Tell Molecule how to reach them
      ansible.builtin.copy:
        dest: "{{ molecule_instance_config }}"
        mode: "0600"
        content: |
          {% for each in started.results %}
          - {instance: {{ each.item.name }}, address: 127.0.0.1, port: {{ each.stdout }}, user: ubuntu, identity_file: {{ key | to_json }}}
          {% endfor %}
