---
# A proxy cannot cache HTTPS. So nodes ask the cache by HTTP and it asks the vendor by HTTPS; apt checks the signatures.
rackctl_vendor_scheme: "{{ 'http' if rackctl_cache_host else 'https' }}"
rackctl_cuda_repository: >-
  {{ rackctl_vendor_scheme }}://developer.download.nvidia.com/compute/cuda/repos/{{
  'ubuntu' ~ ansible_facts.distribution_version | replace('.', '') if ansible_facts.distribution == 'Ubuntu' else 'debian12' }}/x86_64
rackctl_kernel: "{{ ansible_facts.kernel | lower }}"
