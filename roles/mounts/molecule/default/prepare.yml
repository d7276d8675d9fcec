---
- name: Give the node a kind of shared file system whose servers can be made to hang
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Install its helper, and start two servers  # noqa: risky-shell-pipe
      ansible.builtin.shell:
        cmd: |
          set -e
          install /dev/stdin /sbin/mount.filer
          echo up | tee '/srv/100%n $HOME' /srv/scratch
        stdin: "{{ lookup('file', tests_folder ~ '/file_server.py') }}"
      changed_when: true
