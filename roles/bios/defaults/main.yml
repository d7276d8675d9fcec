---
bios_site: "{{ rackctl_site }}"
bios_pace: {}
bios_go_on: false
bios_in_service: false
