---
- name: See that no pool is made of too few drives, or over data
  hosts: all
  become: true
  vars: {refusing: zfs}
  tasks:
    - name: Ask for one drive more than there is
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {zfs_drives: 9, saying: needs 9 data drives.*has 8}

    - name: Put a file system on one drive
      ansible.builtin.command: mkswap /var/lib/stand-in/drives/DATA5
      changed_when: true

    - name: Ask for the pool
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {saying: DATA5. holds swap}

    - name: Require that the other drives are untouched, and clear that one
      ansible.builtin.shell: |
        set -e
        cd /var/lib/stand-in/drives
        for drive in DATA[1-46-8]; do cmp --bytes=8M $drive /dev/zero; done
        wipefs --all DATA5
      changed_when: true
