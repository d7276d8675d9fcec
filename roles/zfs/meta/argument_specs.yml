---
argument_specs:
  main:
    short_description: A compressed RAIDZ pool over the data drives
    options:
      zfs_drives:
        description: How many data drives the node has, by default the profile's count. With 0, the role does nothing.
        type: int
      zfs_min_gb:
        description: Smaller disks are not data drives. By default the profile's.
        type: float
      zfs_serials:
        description: The drives of a new pool, for a node that has more than it should use.
        type: list
        elements: str
        default: []
      zfs_pool:
        description: The pool's name.
        type: str
        default: tank
      zfs_pool_guid:
        description: Which pool to import, where the disks hold several of that name. With it, none is created.
        type: str
        default: ""
      zfs_parity:
        description: How many drives may fail. It cannot be changed later.
        type: int
        choices: [1, 2, 3]
        default: 1
      zfs_mountpoint:
        description: Where the pool is mounted.
        type: path
        default: /data
      zfs_create_options:
        description: Properties of a new pool.
        type: dict
        default: {ashift: 12, autotrim: "on"}
      zfs_compatibility:
        description: >-
          The features that the pool may get, as a file under /usr/share/zfs/compatibility.d. The default lets both
          releases of Ubuntu import it. With none, a new pool gets every feature, and an existing one keeps its limit.
        type: str
        default: openzfs-2.1-linux
      zfs_properties:
        description: Properties of the top dataset, which the others inherit.
        type: dict
        default: {compression: lz4, atime: "off", xattr: sa, acltype: posix}
      zfs_datasets:
        description: Datasets below the pool, each with its properties. One that is left out is never destroyed.
        type: dict
        default: {docker: {}, scratch: {recordsize: 1M}}
      zfs_replace_with:
        description: >-
          Serials of new, blank drives. Each takes the place of a failed member, unless it is a member already.
        type: list
        elements: str
        default: []
      zfs_arc_max_mib:
        description: The most memory for ZFS's cache, which would otherwise take half.
        type: int
        default: 65536
      zfs_scrub_calendar:
        description: When to scrub, as systemd's OnCalendar. Nodes spread themselves over the following day.
        type: str
        default: monthly
      zfs_metrics_folder:
        description: Where the pool's state is published. By default, the node exporter's folder for that.
        type: path
      zfs_versions:
        description: The version of zfsutils-linux for each release. The module comes with Ubuntu's kernel.
        type: dict
        default: {jammy: 2.1.5, noble: 2.2.2, bookworm: 2.1.11}
