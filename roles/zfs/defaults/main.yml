---
zfs_drives: "{{ rackctl_profile.data_drives.count | default(none) }}"
zfs_min_gb: "{{ rackctl_profile.data_drives.min_gb | default(0) }}"
zfs_serials: []
zfs_pool: tank
zfs_pool_guid: ""
zfs_parity: 1
zfs_mountpoint: /data
zfs_create_options: {ashift: 12, autotrim: "on"}
zfs_compatibility: openzfs-2.1-linux
zfs_properties: {compression: lz4, atime: "off", xattr: sa, acltype: posix}
zfs_datasets: {docker: {}, scratch: {recordsize: 1M}}
zfs_replace_with: []
zfs_arc_max_mib: 65536
zfs_scrub_calendar: monthly
zfs_metrics_folder: "{{ node_exporter_textfile_folder | default('/var/lib/prometheus/node-exporter') }}"
zfs_versions: {jammy: 2.1.5, noble: 2.2.2, bookworm: 2.1.11}
