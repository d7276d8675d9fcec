---
- name: Write the settings
  config_files:
    files:
      /etc/apt/apt.conf.d/00rackctl: "{{ lookup('template', 'apt-https.conf.j2') if rackctl_cache_host else none }}"
      /etc/apt/apt.conf.d/99rackctl: "{{ lookup('template', 'apt.conf.j2') }}"
      /etc/security/limits.d/90-rackctl.conf: "{{ lookup('template', 'limits.conf.j2') }}"
      /etc/systemd/system.conf.d/90-rackctl.conf: "{{ lookup('template', 'system.conf.j2') }}"
      /etc/systemd/system/cpu-governor.service: "{{ lookup('template', 'cpu-governor.service.j2') }}"

# An unattended upgrade can part the GPU driver from Fabric Manager, which must have the same version.
# A timer that is masked while it runs ends up as failed, so it is stopped first.
- name: Mask the units that upgrade by themselves
  ansible.builtin.shell: |
    set -e
    for unit in apt-daily.timer apt-daily-upgrade.timer unattended-upgrades.service; do
      if [ "$(systemctl show --property=LoadState --value $unit)" != masked ]; then
        echo "mask $unit"
        if {{ 'true' if ansible_check_mode else 'false' }}; then continue; fi
        case $unit in *.timer) systemctl stop $unit ;; esac
        systemctl mask --quiet $unit
      fi
    done
  register: base_masked
  changed_when: base_masked.stdout != ''
  check_mode: false

- name: Install the base packages
  pinned_packages:
    name: base
    install: "{{ dict(base_packages | product(['*'])) }}"
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'finishing' }}"

- name: Install the updates
  pinned_packages:
    name: updates
    install: "{{ base_updates }}"
    once: true
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'replacing' }}"
  when: base_updates | length > 0

- name: Set the CPU governor, now and at each boot
  current_services:
    units: [{name: cpu-governor.service}]
