---
firmware_site: "{{ rackctl_site }}"
firmware_pace: {}
firmware_go_on: false
firmware_in_service: false
firmware_allow_downgrade: false
