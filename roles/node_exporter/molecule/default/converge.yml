---
- name: Converge
  hosts: all
  become: true
  roles:
    - role: node_exporter
      node_exporter_port: 9200
      node_exporter_disabled_collectors: [loadavg]
      node_exporter_textfile_folder: /var/lib/metrics
