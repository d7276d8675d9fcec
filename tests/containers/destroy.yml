---
- name: Destroy the containers
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove each container
      ansible.builtin.command:
        argv: [podman, rm, --force, --ignore, --volumes, --time, "0", "{{ item.name }}"]
      environment:
        CONTAINERS_CONF: "{{ playbook_dir }}/../../provisioning/lab/containers/containers.conf"
      loop: "{{ molecule_yml.platforms }}"
      changed_when: true
