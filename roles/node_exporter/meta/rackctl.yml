---
disturbs_jobs: false
packages:
  - name: prometheus-node-exporter
    version: "{{ node_exporter_versions[ansible_facts.distribution_release] }}"
