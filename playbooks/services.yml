---
- name: Configure the caches
  hosts: service_cache
  become: true
  gather_subset: ["!all", "!min", distribution, dns]
  roles:
    - {role: cache, tags: [cache]}

- name: Configure the monitoring
  hosts: service_monitoring
  become: true
  gather_subset: ["!all", "!min", distribution]
  roles:
    - {role: monitoring, tags: [monitoring]}
