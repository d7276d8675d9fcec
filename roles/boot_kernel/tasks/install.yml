---
- name: Install the kernel, and build and check its modules
  block:
    - name: Install the package with the kernel's configuration
      pinned_packages:
        name: kernel
        install: "{{ dict(boot_kernel_to_install[:1] | product(['*'])) }}"

    - name: Look for the compiler that it names
      gpu_hardware:
        sysfs: "{{ rackctl_sysfs }}"
        kernel: "{{ boot_kernel_wanted }}"
      register: boot_kernel_hardware

    - name: Install the rest
      pinned_packages:
        name: kernel
        first: "{{ boot_kernel_hardware.missing_compilers }}"
        install: "{{ dict(boot_kernel_to_install | product(['*'])) }}"

    - name: Build and check the modules of ZFS, the adapters and the GPUs
      kernel_modules:
        kernel: "{{ boot_kernel_wanted }}"

    - name: Put them in its initramfs
      ansible.builtin.command:
        argv: [update-initramfs, -u, -k, "{{ boot_kernel_wanted }}"]
      changed_when: true

  rescue:
    # Left half configured, it would fail every later run of apt. dpkg keeps what another package needs.
    - name: Remove the kernel again
      ansible.builtin.command:
        argv: "{{ ['dpkg', '--purge'] + boot_kernel_to_install }}"
      changed_when: true
      failed_when: false

    - name: Say why
      ansible.builtin.fail:
        msg: "{{ ansible_failed_result.msg }} {{ ansible_failed_result.stderr | default('') }}"

- name: Make it the default
  default_kernel:
    version: "{{ boot_kernel_wanted }}"
