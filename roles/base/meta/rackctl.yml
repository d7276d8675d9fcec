---
disturbs_jobs: false
packages:
  - each_of: "{{ base_packages }}"
