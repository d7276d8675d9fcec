---
mounts_types: "{{ mounts_file_systems | default([], true) | map(attribute='type', default='nfs') }}"
mounts_clients: "{{ (['nfs-common'] if mounts_types | intersect(['nfs', 'nfs4']) else []) + mounts_packages }}"
