---
- name: Verify
  hosts: all
  become: true
  tasks:
    - name: Read what is in force, leave a file, and let the pool go  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -e
        zpool status tank | grep -c 'nvme-Stand-in_DATA.*ONLINE'
        zpool status tank | grep -o raidz1
        zfs get -Hp -o value compression,recordsize,mountpoint tank/scratch
        cat /run/stand-in/sys/module/zfs/parameters/zfs_arc_max
        systemctl is-active rackctl-scrub.timer
        systemctl start rackctl-scrub.service
        zpool status tank | grep -cE 'scrub (in progress|completed)'
        systemctl start rackctl-pool-state.service
        grep -cx 'rackctl_zpool_state{zpool="tank",state="online"} 1' /var/lib/prometheus/node-exporter/rackctl-pool.prom
        echo precious >/data/scratch/file
        zpool export tank
      register: zfs_found
      changed_when: true
      failed_when: zfs_found.rc != 0 or zfs_found.stdout_lines != ['8', 'raidz1', 'gzip', '65536', '/data/scratch', '68719476736', 'active', '1', '1']

    - name: Apply the role to drives that hold the pool
      ansible.builtin.include_role:
        name: zfs

    - name: Require the file
      ansible.builtin.command: grep -x precious /data/scratch/file
      changed_when: false
