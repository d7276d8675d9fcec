---
- name: Check the node and the variables
  ansible.builtin.import_tasks: preflight.yml

# Before apt, which refuses a repository whose date is in the future.
- name: Set the clock
  ansible.builtin.import_tasks: clock.yml

- name: Set up apt, the limits and the CPU governor
  ansible.builtin.import_tasks: settings.yml

- name: Verify the result
  ansible.builtin.import_tasks: verify.yml
