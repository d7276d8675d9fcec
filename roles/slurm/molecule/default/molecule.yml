---
platforms:
  - name: rackctl-molecule-slurm
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-slurm:
        slurm_munge_key: "{{ 'The key of this scenario, which guards nothing.' | b64encode }}"
        rackctl_slurm_controller: 127.0.0.1
        test_node:
          name: rackctl-molecule-slurm
          former_names: []
          address: 127.0.0.1
          partition: main
          sockets: 1
          cores_per_socket: 1
          threads_per_core: 1
          memory_mib: 500
          gpus: 8
          gpu_type: h100
        test_cluster: {partitions: [main], nodes: ["{{ test_node }}"], switches: []}
