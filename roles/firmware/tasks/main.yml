---
# Once for all hosts, so that the canaries and the budget hold across them.
- name: Roll out the firmware  # noqa: run-once[task]
  rackctl_firmware:
    site: "{{ firmware_site }}"
    nodes: "{{ ansible_play_batch }}"
    pace: "{{ firmware_pace }}"
    go_on: "{{ firmware_go_on }}"
    in_service: "{{ firmware_in_service }}"
    allow_downgrade: "{{ firmware_allow_downgrade }}"
  run_once: true
  delegate_to: localhost
  become: false
  vars:
    ansible_connection: local
    ansible_python_interpreter: "{{ ansible_playbook_python }}"
  register: firmware_rollout

- name: Verify each node
  ansible.builtin.assert:
    that: firmware_rollout.nodes[inventory_hostname].problems == []
    fail_msg: "{{ firmware_rollout.nodes[inventory_hostname].problems + firmware_rollout.fleet }}"
    quiet: true
  changed_when: firmware_rollout.nodes[inventory_hostname].changed
