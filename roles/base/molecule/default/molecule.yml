---
platforms:
  - name: rackctl-molecule-base
provisioner:
  inventory:
    host_vars:
      rackctl-molecule-base:
        base_cpufreq_folder: /var/cpufreq
        base_timezone: Europe/Oslo
        base_ntp_servers: [127.0.0.1]
