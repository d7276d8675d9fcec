---
dcgm_exporter_reference: "{{ dcgm_exporter_registry }}/{{ dcgm_exporter_image }}"
dcgm_exporter_lacks_its_base: "{{ ['driver', 'runtime'] is not subset(dcgm_exporter_found.stdout_lines) }}"
dcgm_exporter_pin: "1:{{ dcgm_exporter_dcgm_version }}-*"
dcgm_exporter_packages:
  - datacenter-gpu-manager-4-core
  - datacenter-gpu-manager-4-cuda{{ dcgm_exporter_cuda_major }}
  - datacenter-gpu-manager-4-proprietary
  - datacenter-gpu-manager-4-proprietary-cuda{{ dcgm_exporter_cuda_major }}
