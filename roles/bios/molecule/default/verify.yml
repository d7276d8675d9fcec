---
- name: Ask the lab what happened
  hosts: localhost
  gather_facts: false
  vars:
    site: "--site={{ molecule_ephemeral_directory }}/site"
    report: "{{ lookup('pipe', ['rackctl', 'lab', 'status', '--json', site] | map('quote') | join(' ')) | from_json }}"
  tasks:
    - name: Require the BIOS values, one reboot each, and no broken promise
      ansible.builtin.assert:
        that:
          - report.servers.values() | map(attribute='power_ons') | map('length') | list == [1, 1]
          - report.drained == [] and report.violations == []
          - drift.nodes | map(attribute='differences') | list == [[], []]
      vars:
        drift: "{{ lookup('pipe', ['rackctl', 'bios', 'diff', '--json', site] | map('quote') | join(' ')) | from_json }}"
