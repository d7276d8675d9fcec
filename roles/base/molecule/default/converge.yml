---
- name: Converge
  hosts: all
  become: true
  roles:
    - role: base
      base_cpufreq_folder: /var/cpufreq
      base_timezone: Europe/Oslo
      base_ntp_servers: [127.0.0.1]
      # The most that the container is allowed.
      base_open_files: 4096
