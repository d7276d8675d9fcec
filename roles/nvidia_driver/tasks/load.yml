---
- name: Write the module's settings and the units
  config_files:
    files:
      /etc/modprobe.d/rackctl-nvidia.conf: "{{ lookup('template', 'modprobe.conf.j2') }}"
      /etc/systemd/system/nvidia-persistenced.service: "{{ lookup('template', 'persistenced.service.j2') }}"
      /etc/systemd/system/rackctl-peermem.service: "{{ lookup('template', 'peermem.service.j2') if nvidia_driver_peermem else none }}"
      /usr/local/sbin/rackctl-acs: "{{ lookup('template', 'acs.j2') }}"
      /etc/systemd/system/rackctl-acs-off.service: "{{ lookup('template', 'acs-off.service.j2') if nvidia_driver_acs_off | bool else none }}"

- name: Stop a check at a driver that is not there yet
  ansible.builtin.meta: end_role
  when: ansible_check_mode and nvidia_driver_install is changed

- name: Keep nouveau out of the initramfs
  ansible.builtin.shell: |
    set -e
    for image in /boot/initrd.img-*; do
      if [ -e "$image" ] && [ -n "$(find /etc/modprobe.d/rackctl-nvidia.conf -newer "$image")" ]; then
        {{ 'true' if ansible_check_mode else 'update-initramfs -u -k "${image#/boot/initrd.img-}"' }}
        echo "updated $image"
      fi
    done
  register: nvidia_driver_initramfs
  changed_when: nvidia_driver_initramfs.stdout != ''
  check_mode: false

- name: Build nvidia_peermem for the installed OFED
  kernel_modules:
    sysfs: "{{ rackctl_sysfs }}"
    gpu_driver: "{{ nvidia_driver_version }}"
    defer: "{{ not rackctl_may_disrupt | bool }}"
  when: nvidia_driver_peermem

- name: Require a module for the running kernel
  gpu_hardware:
    sysfs: "{{ rackctl_sysfs }}"
    require_gpu_driver: "{{ nvidia_driver_version }}"
  register: nvidia_driver_loaded

# Starting it again without a reset of the GPUs can break NVLink multicast, and so NCCL. So only a boot starts it.
- name: Have Fabric Manager start at each boot
  current_services:
    units: [{name: nvidia-fabricmanager.service, starts_only_at_boot: true}]
  register: nvidia_driver_fabric
  when: nvidia_driver_fabric_manager | bool

- name: Reboot into the installed drivers
  ansible.builtin.include_role:
    name: rackctl
    tasks_from: reboot
  vars:
    rackctl_reboot_reasons: "{{ nvidia_driver_reboot_reasons }}"
  when: nvidia_driver_reboot_reasons | length > 0

- name: Leave the rest until the node has been rebooted
  ansible.builtin.meta: end_role
  when:
    - not rackctl_may_reboot | bool
    - (nvidia_driver_reboot_reasons if rackctl_may_disrupt | bool else nvidia_driver_stale_modules) | length > 0
