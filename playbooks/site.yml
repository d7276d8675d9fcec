---
- name: Configure the nodes
  hosts: nodes:!state_held
  become: true
  gather_subset: [min]
  roles:
    - {role: base, tags: [base]}
    - {role: node_exporter, tags: [node_exporter]}
