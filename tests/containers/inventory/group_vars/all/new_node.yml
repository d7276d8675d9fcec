---
# As the inventory describes a node that was just installed.
rackctl_may_disrupt: true
rackctl_profile:
  gpus: {count: 8}
  infiniband_ports: {count: 8}
  data_drives: {count: 8, min_gb: 3000}
tests_folder: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}/../../tests/containers"
