---
argument_specs:
  main:
    short_description: Clock, apt proxy, limits, CPU governor, and no unattended upgrades
    options:
      base_timezone:
        description: A name under /usr/share/zoneinfo.
        type: str
        default: Etc/UTC
      base_ntp_servers:
        description: Time servers, for chrony or else systemd-timesyncd. With none, those that MAAS set stay.
        type: list
        elements: str
        default: []
      base_clock_max_skew:
        description: A clock that is more seconds than this from the controller's is set at once, unless NTP keeps it.
        type: int
        default: 30
      base_apt_proxy:
        description: >-
          The URL of a proxy for apt. With none, the one that MAAS set stays. rackctl_cache_host takes over HTTP.
        type: str
        default: ""
      base_packages:
        description: Packages that every node needs. The health checks use curl, lspci and smartctl.
        type: list
        elements: str
        default: [curl, ca-certificates, pciutils, smartmontools]
      base_updates:
        description: Packages to bring to a version once, with no pin. `software plan --security-updates` fills it.
        type: dict
        default: {}
      base_open_files:
        description: The limit on open files, for logins and as the hard limit for services.
        type: int
        default: 1048576
      base_locked_memory:
        description: The limit on locked memory in KiB, or unlimited, which RDMA needs.
        type: str
        default: unlimited
      base_cpu_governor:
        description: Set now and at each boot. Where the BIOS keeps control of the frequency, there is nothing to set.
        type: str
        choices: [performance, schedutil, ondemand, conservative, powersave]
        default: performance
      base_cpufreq_folder:
        description: Where the kernel shows its frequency policies.
        type: path
