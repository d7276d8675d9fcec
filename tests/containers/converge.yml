---
- name: Converge
  hosts: all
  become: true
  gather_subset: ["!all", "!min", distribution, dns, platform, service_mgr]
  roles:
    - role: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') | basename }}"
