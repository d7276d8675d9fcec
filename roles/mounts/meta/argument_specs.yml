---
argument_specs:
  main:
    short_description: NFS and other shared file systems
    options:
      mounts_file_systems:
        description: >-
          What to mount. One that leaves the list is unmounted once the node is drained. While this is not set, the role
          does nothing.
        type: list
        elements: dict
        options:
          path: {description: Where to mount it. The folder must be empty or missing., type: str, required: true}
          source: {description: "As `mount` takes it, such as files.site.example:/export/data.", type: str, required: true}
          type: {description: By default nfs., type: str}
          options: {description: "Mount options. They come after nosuid and nodev, and so can undo those.", type: list, elements: str}
      mounts_packages:
        description: The clients of other types, such as cifs-utils. That of NFS is installed where it is needed.
        type: list
        elements: str
        default: []
      mounts_timeout:
        description: The seconds that mounting or unmounting may take. A server that is down delays a boot by that long.
        type: int
        default: 60
