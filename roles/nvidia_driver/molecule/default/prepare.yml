---
- name: See that nothing is installed on a node that cannot take the driver
  hosts: all
  become: true
  vars:
    refusing: nvidia_driver
    secure_boot: /run/stand-in/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
  tasks:
    - name: Turn Secure Boot on
      ansible.builtin.shell: printf '\6\0\0\0\1' >{{ secure_boot }}
      changed_when: true

    - name: Ask for the driver, on one GPU more than there is
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {nvidia_driver_gpus: 9, saying: ^Secure Boot.*Linux sees 8 GPUs}

    - name: Ask for it with a profile that names no GPUs
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {rackctl_profile: {}, saying: must give gpus.count}

    - name: Turn it off, and install a kernel to hold
      ansible.builtin.shell: |
        set -e
        test ! -e /usr/bin/nvidia-smi
        printf '\6\0\0\0\0' >{{ secure_boot }}
        apt-get update && apt-get install linux-generic
      changed_when: true
