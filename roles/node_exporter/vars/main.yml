---
node_exporter_version: "{{ node_exporter_versions[ansible_facts.distribution_release] }}"
node_exporter_listen: >-
  {{ '[' ~ node_exporter_address ~ ']' if ':' in node_exporter_address else node_exporter_address }}:{{ node_exporter_port }}
