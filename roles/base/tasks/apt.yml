---
- name: Set the apt proxy and turn periodic upgrades off
  ansible.builtin.template:
    src: apt.conf.j2
    dest: /etc/apt/apt.conf.d/99rackctl
    mode: "0644"

# An unattended upgrade can part the GPU driver from Fabric Manager, which must have the same version.
# A timer that is masked while it runs ends up as failed, so it is stopped first.
- name: Stop the upgrade timers
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    state: stopped
  loop: "{{ base_upgrade_units | select('search', 'timer$') }}"

- name: Mask the units that upgrade by themselves
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    masked: true
  loop: "{{ base_upgrade_units }}"

# A new image has no package lists, yet looks freshly updated to cache_valid_time.
- name: Install the base packages
  ansible.builtin.apt:
    name: "{{ base_packages }}"
    install_recommends: false
    update_cache: true
    lock_timeout: 300
