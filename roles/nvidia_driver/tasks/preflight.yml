---
- name: Look at the GPUs
  gpu_hardware:
    sysfs: "{{ rackctl_sysfs }}"
  register: nvidia_driver_hardware

- name: Require a node that can take the driver
  ansible.builtin.fail:
    msg: "{{ nvidia_driver_objections | selectattr('if') | map(attribute='say') | join(' ') }}"
  when: nvidia_driver_objections | selectattr('if') | length > 0
  vars:
    nvidia_driver_objections:
      - if: "{{ nvidia_driver_hardware.secure_boot }}"
        say: >-
          Secure Boot or kernel lockdown is on, so the kernel would refuse the unsigned modules and setpci.
          Turn Secure Boot off in the BIOS.
      - if: "{{ nvidia_driver_gpus is none }}"
        say: The profile must give gpus.count, or 0 for none.
      - if: "{{ nvidia_driver_hardware.gpus | length < nvidia_driver_gpus | int }}"
        say: >-
          Linux sees {{ nvidia_driver_hardware.gpus | length }} GPUs on the PCI bus ({{ nvidia_driver_hardware.gpus | join(', ') }}),
          but the profile says {{ nvidia_driver_gpus }}. Have the missing one reseated.
      - if: "{{ nvidia_driver_hardware.has_run_file_driver and rackctl_may_disrupt | bool }}"
        say: The node has a driver from NVIDIA's .run file, which packages must not be mixed with. Run nvidia-uninstall.
      - if: "{{ nvidia_driver_version | string is not match('^[0-9]{3}[.][0-9]+([.][0-9]+)?$') }}"
        say: nvidia_driver_version must be a full version in quotes, such as "580.126.16".
      - if: "{{ nvidia_driver_module_options | reject('match', '^[A-Za-z0-9_]+=[!-~]+$') | length > 0 }}"
        say: Each of nvidia_driver_module_options must be NAME=VALUE.
      - if: "{{ nvidia_driver_gpudirect == 'peermem' and not nvidia_driver_hardware.has_ofed and not ansible_check_mode }}"
        say: nvidia-peermem needs OFED. Run the infiniband role with DOCA first, or set nvidia_driver_gpudirect to dmabuf.
      - if: "{{ nvidia_driver_gpudirect == 'dmabuf' and ansible_facts.kernel.split('-')[0] is version('5.12', '<') }}"
        say: GPUDirect through DMA-BUF needs Linux 5.12 or later.
