---
dcgm_exporter_gpus: "{{ nvidia_driver_gpus | default(rackctl_profile.gpus.count) | default(none) }}"
dcgm_exporter_dcgm_version: 4.5.2
dcgm_exporter_cuda_major: "{{ 13 if (nvidia_driver_version | default('580')).split('.')[0] | int >= 580 else 12 }}"
dcgm_exporter_repository: "{{ nvidia_driver_repository | default(rackctl_cuda_repository) }}"
dcgm_exporter_key: >-
  {{ nvidia_driver_key | default(dcgm_exporter_repository | replace('http://developer.', 'https://developer.') ~
  '/3bf863cc.pub') }}
dcgm_exporter_registry: "{{ rackctl_cache_host ~ ':5001' if rackctl_cache_host else 'nvcr.io' }}"
dcgm_exporter_image: nvidia/k8s/dcgm-exporter:4.5.3-4.8.2-distroless
dcgm_exporter_port: 9400
dcgm_exporter_extra_counters: []
