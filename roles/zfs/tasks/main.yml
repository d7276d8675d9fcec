---
- name: Leave out a node without data drives
  ansible.builtin.meta: end_role
  when: zfs_drives | string == '0'

- name: Require the count of drives and safe values
  ansible.builtin.assert:
    that:
      - zfs_drives | int > zfs_parity | int
      - ansible_facts.distribution_release in zfs_versions
      - zfs_pool is match('^[A-Za-z][\w.-]*$')
      - ([zfs_mountpoint, zfs_metrics_folder]) | reject('match', '^(/[\w-][\w.-]*)+$') | length == 0
      - zfs_datasets | reject('match', '^[\w.-]+(/[\w.-]+)*$') | length == 0
      - zfs_scrub_calendar is match('^[\w *:,./~-]+$')
      - zfs_arc_max_mib | int >= 512
    fail_msg: >-
      The profile must give data_drives.count: more than zfs_parity, or 0 for no pool. zfs_versions must have the node's
      release, the pool, folders and datasets must have plain names, and zfs_arc_max_mib must be 512 or more.
    quiet: true

- name: Write the ARC cap and the timers
  config_files:
    files:
      /etc/modprobe.d/rackctl-zfs.conf: "{{ lookup('template', 'modprobe.conf.j2') }}"
      /etc/systemd/system/rackctl-scrub.service: "{{ lookup('template', 'scrub.service.j2') }}"
      /etc/systemd/system/rackctl-scrub.timer: "{{ lookup('template', 'scrub.timer.j2') }}"
      /usr/local/sbin/rackctl-pool-state: "{{ lookup('template', 'pool-state.j2') }}"
      /etc/systemd/system/rackctl-pool-state.service: "{{ lookup('template', 'pool-state.service.j2') }}"
      /etc/systemd/system/rackctl-pool-state.timer: "{{ lookup('template', 'pool-state.timer.j2') }}"

- name: Install ZFS
  pinned_packages:
    name: zfs
    install: {zfsutils-linux: "{{ zfs_versions[ansible_facts.distribution_release] }}-*"}
    defer: "{{ 'nothing' if rackctl_may_disrupt | bool else 'replacing' }}"

- name: Load ZFS, and cap its cache now
  ansible.builtin.shell: |
    set -e
    parameters={{ rackctl_sysfs | quote }}/module/zfs/parameters
    if [ "$(cat "$parameters/zfs_arc_max")" != {{ zfs_arc_max_bytes }} ]; then
      echo capped
      if {{ 'true' if ansible_check_mode else 'false' }}; then exit; fi
      modprobe zfs
      echo {{ zfs_arc_min_bytes }} >"$parameters/zfs_arc_min"
      echo {{ zfs_arc_max_bytes }} >"$parameters/zfs_arc_max"
    fi
  register: zfs_arc
  changed_when: zfs_arc.stdout != ''
  check_mode: false

- name: Find, import or create the pool
  raidz_pool:
    name: "{{ zfs_pool }}"
    mountpoint: "{{ zfs_mountpoint }}"
    drives: "{{ zfs_drives }}"
    min_gb: "{{ zfs_min_gb }}"
    parity: "{{ zfs_parity }}"
    guid: "{{ zfs_pool_guid }}"
    serials: "{{ zfs_serials }}"
    replace_with: "{{ zfs_replace_with }}"
    create_options: "{{ ({'compatibility': zfs_compatibility} if zfs_compatibility else {}) | combine(zfs_create_options) }}"
    # The package's own monthly scrub starts on every node in the same minute.
    properties: "{{ {'org.debian:periodic-scrub': 'disable'} | combine(zfs_properties) }}"
    datasets: "{{ zfs_datasets }}"
    may_disrupt: "{{ rackctl_may_disrupt }}"
  register: zfs_converged

- name: Leave the timers until there is a pool
  ansible.builtin.meta: end_role
  when: "'create the pool' in zfs_converged.msg | default('')"

- name: Scrub the pool, and publish its state, on schedule
  current_services:
    units: [{name: rackctl-scrub.timer}, {name: rackctl-pool-state.timer}]
