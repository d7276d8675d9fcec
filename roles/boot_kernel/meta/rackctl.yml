---
disturbs_jobs: [kernel]
packages:
  - name: kernel
    version: "{{ boot_kernel_version or boot_kernel_first }}"
