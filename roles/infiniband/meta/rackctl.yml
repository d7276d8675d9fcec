---
disturbs_jobs: [DOCA, infiniband_stack]
packages:
  - name: DOCA
    packages: [doca-ofed]
    version: "{{ infiniband_doca_version }}"
    when: "{{ infiniband_is_doca and infiniband_ports | string != '0' }}"
