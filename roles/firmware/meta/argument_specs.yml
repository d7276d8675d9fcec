---
argument_specs:
  main:
    short_description: The profile's firmware, rolled out in waves
    options:
      firmware_site:
        description: The site's folder. By default, the one that the inventory names.
        type: path
      firmware_pace:
        description: Any of the keys under `rollout` in site.yml, for this run.
        type: dict
        default: {}
      firmware_go_on:
        description: Go on after a halt.
        type: bool
        default: false
      firmware_in_service:
        description: Also reboot nodes in service that no scheduler has, which you have drained.
        type: bool
        default: false
      firmware_allow_downgrade:
        description: Also replace versions that are not known to be older.
        type: bool
        default: false
