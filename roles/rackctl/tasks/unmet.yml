---
# For `rackctl_unmet`, which an earlier role provides. In a check, or before a reboot, that role may have waited.
- name: Report what this role waits for
  ansible.builtin.debug:
    msg: "Needs a drained node: {{ rackctl_unmet }}"
  changed_when: ansible_check_mode
  when: ansible_check_mode or not rackctl_may_reboot | bool

- name: Require what this role builds on
  ansible.builtin.fail:
    msg: "{{ rackctl_unmet }}. Run the whole playbook."
  when: rackctl_may_reboot | bool and not ansible_check_mode
