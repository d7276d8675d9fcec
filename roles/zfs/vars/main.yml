---
zfs_arc_max_bytes: "{{ zfs_arc_max_mib | int * 2**20 }}"
# ZFS ignores a cap that is not above its floor, which by default is 64 GiB on a 2 TiB node.
zfs_arc_min_bytes: "{{ zfs_arc_max_bytes // 8 }}"
