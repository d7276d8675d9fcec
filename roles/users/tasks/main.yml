---
- name: Leave the accounts alone until the site lists them
  ansible.builtin.meta: end_role
  when: users_accounts is none

- name: Set up the accounts, their keys and sudo
  local_accounts:
    accounts: "{{ users_accounts }}"
    groups: "{{ users_groups }}"
    home_folder: "{{ users_home_folder }}"
    login: "{{ ansible_user | default('') }}"
    may_disrupt: "{{ rackctl_may_disrupt }}"
