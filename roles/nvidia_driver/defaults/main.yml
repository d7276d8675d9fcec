---
nvidia_driver_gpus: "{{ rackctl_profile.gpus.count | default(none) }}"
nvidia_driver_version: 580.126.16
nvidia_driver_pinning_packages: ["nvidia-driver-pinning-{{ nvidia_driver_version }}"]
nvidia_driver_packages: [nvidia-open]
nvidia_driver_repository: "{{ rackctl_cuda_repository }}"
nvidia_driver_key: >-
  {{ nvidia_driver_repository | replace('http://developer.', 'https://developer.') }}/3bf863cc.pub
nvidia_driver_held_packages: ["*nvidia*", linux-generic*, linux-image-generic*, linux-headers-generic*]
nvidia_driver_module_options: []
nvidia_driver_fabric_manager: true
nvidia_driver_gpudirect: auto
nvidia_driver_acs_off: true
