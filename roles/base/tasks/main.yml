---
- name: Check the node and the variables
  ansible.builtin.import_tasks: preflight.yml

# Before apt, which refuses a repository whose date is in the future.
- name: Set the clock
  ansible.builtin.import_tasks: clock.yml

- name: Set up apt
  ansible.builtin.import_tasks: apt.yml

- name: Set the limits and the CPU governor
  ansible.builtin.import_tasks: tuning.yml

- name: Verify the result
  ansible.builtin.import_tasks: verify.yml
