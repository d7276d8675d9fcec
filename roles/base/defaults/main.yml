---
base_timezone: Etc/UTC
base_ntp_servers: []
base_clock_max_skew: 30
base_apt_proxy: ""
base_packages: [curl, ca-certificates, pciutils, smartmontools]
base_updates: {}
base_open_files: 1048576
base_locked_memory: unlimited
base_cpu_governor: performance
base_cpufreq_folder: "{{ rackctl_sysfs }}/devices/system/cpu/cpufreq"
