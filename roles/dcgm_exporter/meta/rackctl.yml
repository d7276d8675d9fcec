---
disturbs_jobs: [DCGM]
packages:
  - name: DCGM
    packages: [datacenter-gpu-manager-4-core]
    version: "{{ dcgm_exporter_dcgm_version }}"
    when: "{{ dcgm_exporter_gpus | string != '0' }}"
