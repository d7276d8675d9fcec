---
- name: Read the running kernel, and the one that the node had first
  ansible.builtin.shell: uname -r && { cat /var/lib/rackctl/first-kernel 2>/dev/null || true; }
  register: boot_kernel_found
  changed_when: false
  check_mode: false

- name: Leave a node with the kernel that it was installed with
  ansible.builtin.meta: end_role
  when: boot_kernel_wanted == ''

- name: Require a kernel's version
  ansible.builtin.assert:
    that: boot_kernel_version is match('^([0-9][a-z0-9.+-]*)?$')
    fail_msg: boot_kernel_version must be empty, or as `uname -r` prints it, such as 5.15.0-164-generic.
    quiet: true

# Its package would make a new kernel the default at once, and a crash could then boot it without its modules.
- name: Keep the running kernel as the default
  default_kernel:
    version: "{{ boot_kernel_running }}"
    is_first: "{{ boot_kernel_first == '' }}"

- name: Install the kernel
  ansible.builtin.include_tasks: install.yml
  when: boot_kernel_wanted != boot_kernel_running and rackctl_may_disrupt | bool and not ansible_check_mode

- name: Reboot into it
  ansible.builtin.include_role:
    name: rackctl
    tasks_from: reboot
  vars:
    rackctl_reboot_reasons: ["the kernel is {{ boot_kernel_running }}, not {{ boot_kernel_wanted }}"]
  when: boot_kernel_wanted != boot_kernel_running

- name: Leave the rest until the node has been rebooted
  ansible.builtin.meta: end_role
  when: boot_kernel_wanted != boot_kernel_running and (ansible_check_mode or not rackctl_may_reboot | bool)

# The health checks see the drivers and the pool. They would take DMA-BUF in place of nvidia_peermem.
- name: Verify the kernel, and that nvidia_peermem loads
  ansible.builtin.shell: |
    set -e
    if [ "$(uname -r)" != {{ boot_kernel_wanted | quote }} ]; then
      echo "The node has booted $(uname -r). See GRUB's settings in /etc/default/grub.d." >&2
      exit 1
    fi
    if [ -e /etc/systemd/system/rackctl-peermem.service ]; then modprobe nvidia_peermem; fi
  changed_when: false
