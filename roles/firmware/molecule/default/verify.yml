---
- name: Ask the lab what happened
  hosts: localhost
  gather_facts: false
  vars:
    site: "--site={{ molecule_ephemeral_directory }}/site"
    report: "{{ lookup('pipe', ['rackctl', 'lab', 'status', '--json', site] | map('quote') | join(' ')) | from_json }}"
  tasks:
    - name: Require the firmware, one reboot each, and no broken promise
      ansible.builtin.assert:
        that:
          - report.servers.values() | map(attribute='power_ons') | map('length') | list == [1, 1]
          - report.drained == [] and report.violations == []
          - report.servers.values() | map(attribute='flashes') | list == [flashes, flashes]
      vars:
        flashes: [bios 2.10.1, connectx 28.43.10.14, idrac 7.20.80.50]
