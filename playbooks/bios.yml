---
# It talks to the BMCs from the controller. The role makes its own waves, so it needs no `serial`.
- name: Bring the BIOS values to the profile
  hosts: nodes
  gather_facts: false
  roles:
    - {role: bios, tags: [bios]}
