---
- name: See that Docker does not go onto the OS disk in place of its pool
  hosts: all
  become: true
  tasks:
    - name: Ask for a data root that is not mounted
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {refusing: docker, docker_data_root: /data/docker, saying: mounted at /data/docker}
