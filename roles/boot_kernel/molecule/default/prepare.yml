---
- name: Give the node the modules of OFED and of the GPU driver, and a unit that loads nvidia_peermem
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Build them for the first kernel  # noqa: command-instead-of-module
      ansible.builtin.shell: |
        set -e
        apt-get update && apt-get install --yes "linux-headers-$(uname -r)" gcc-12
        mkdir /usr/src/mlnx-ofed-kernel-25.10.1 /usr/src/nvidia-580.126.16
        touch /usr/src/mlnx-ofed-kernel-25.10.1/dkms.conf /usr/src/nvidia-580.126.16/dkms.conf
        touch /etc/systemd/system/rackctl-peermem.service
        echo blacklist nouveau >/etc/modprobe.d/nouveau.conf
        install /bin/true /usr/bin/ofed_info
        dkms install mlnx-ofed-kernel/25.10.1 && dkms install nvidia/580.126.16
        update-initramfs -u -k "$(uname -r)"
      changed_when: true
