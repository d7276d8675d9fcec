---
disturbs_jobs: [zfsutils-linux, zfs_pool, zfs_mountpoint]
packages:
  - name: zfsutils-linux
    version: "{{ zfs_versions[ansible_facts.distribution_release] }}"
    when: "{{ zfs_drives | string != '0' }}"
