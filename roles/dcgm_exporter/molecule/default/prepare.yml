---
- name: Give the node its driver and Docker
  hosts: all
  become: true
  pre_tasks:
    - name: Ask for the exporter before them
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {refusing: dcgm_exporter, saying: needs a working driver}

    - name: Unload nouveau, as on a server that never loaded it
      ansible.builtin.file:
        path: /run/stand-in/sys/module/nouveau
        state: absent
  roles: [nvidia_driver, docker]
