---
platforms:
  - name: rackctl-molecule-mounts
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-mounts:
        mounts_file_systems:
          - {path: /shared/data-sets, source: "/srv/100%n $$HOME", type: filer, options: [ro]}
          - {path: /scratch/, source: /srv/scratch, type: filer}
