---
- name: Verify
  hosts: all
  become: true
  vars:
    refusing: boot_kernel
    survey: |
      wc -l </var/lib/stand-in/boots
      uname -r
      grep --count 'set default=.*6.8.0-90-generic' /boot/grub/grub.cfg
      dpkg --audit
      ls /boot/vmlinuz-* | wc -l
  tasks:
    - name: Ask for a kernel for which the GPU driver does not build
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {boot_kernel_version: 6.8.0-91-generic, saying: Bad return status for module build}

    - name: Ask for one that has no ZFS
      ansible.builtin.include_tasks: "{{ tests_folder }}/tasks/refused.yml"
      vars: {boot_kernel_version: 6.8.0-92-generic, saying: it has no module zfs}

    - name: Require one reboot, into the good kernel, and nothing left of the others  # noqa: command-instead-of-shell
      ansible.builtin.shell: "{{ survey }}"
      register: boot_kernel_after
      changed_when: false
      failed_when: boot_kernel_after.stdout_lines != ['2', '6.8.0-90-generic', '1', '2']

    - name: Take the version out of the variables
      ansible.builtin.include_role:
        name: boot_kernel
      vars: {boot_kernel_version: ""}

    - name: Require the first kernel again, though a newer one is installed  # noqa: command-instead-of-shell
      ansible.builtin.shell: "{{ survey }}"
      register: boot_kernel_after
      changed_when: false
      failed_when: boot_kernel_after.stdout_lines != ['3', ansible_facts.kernel, '0', '2']
