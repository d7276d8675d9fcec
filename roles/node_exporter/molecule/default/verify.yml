---
- name: Verify
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Leave a metric in the textfile folder
      ansible.builtin.copy:
        dest: /var/lib/metrics/test.prom
        content: "rackctl_test 7\n"
        mode: "0644"

    - name: Scrape the exporter
      ansible.builtin.uri:
        url: http://127.0.0.1:9200/metrics
        return_content: true
      register: node_exporter_scraped

    - name: Require the chosen collectors, and no other
      ansible.builtin.assert:
        that:
          - "'rackctl_test 7' in node_exporter_scraped.content"
          - "'node_systemd_unit_state' in node_exporter_scraped.content"
          - "'node_memory_MemTotal_bytes' in node_exporter_scraped.content"
          - "'node_load1 ' not in node_exporter_scraped.content"
        quiet: true
