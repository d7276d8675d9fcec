---
- name: Converge with the role's own playbook
  ansible.builtin.import_playbook: "../../playbooks/{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') | basename }}.yml"
