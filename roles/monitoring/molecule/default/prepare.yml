---
- name: Give the host a node exporter to scrape
  hosts: all
  become: true
  roles: [node_exporter]
