---
# The default is for ansible-lint, which reads this file outside Molecule.
- name: Converge with the role's own playbook
  ansible.builtin.import_playbook: >-
    ../../playbooks/{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY', default='bios') | basename }}.yml
