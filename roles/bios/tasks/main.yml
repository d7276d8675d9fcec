---
# Once for all hosts, so that the canaries and the budget hold across them.
- name: Roll out the BIOS values  # noqa: run-once[task]
  rackctl_bios:
    site: "{{ bios_site }}"
    nodes: "{{ ansible_play_batch }}"
    pace: "{{ bios_pace }}"
    go_on: "{{ bios_go_on }}"
    in_service: "{{ bios_in_service }}"
  run_once: true
  delegate_to: localhost
  become: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  register: bios_rollout

- name: Verify each node
  ansible.builtin.assert:
    that: bios_rollout.nodes[inventory_hostname].problems == []
    fail_msg: "{{ bios_rollout.nodes[inventory_hostname].problems + bios_rollout.fleet }}"
    quiet: true
  changed_when: bios_rollout.nodes[inventory_hostname].changed
