---
rackctl_profile: {}
rackctl_ipoib: []
rackctl_may_disrupt: false
rackctl_may_reboot: "{{ rackctl_may_disrupt }}"
rackctl_cache_host: ""
rackctl_reboot_seconds: 1800
rackctl_sysfs: /sys
