---
boot_kernel_running: "{{ boot_kernel_found.stdout_lines[0] }}"
boot_kernel_first: "{{ boot_kernel_found.stdout_lines[1] | default('') }}"
boot_kernel_wanted: "{{ boot_kernel_version or boot_kernel_first }}"
# The first kernel is still there, and may have left the repositories.
boot_kernel_to_install: >-
  {{ [] if boot_kernel_wanted == boot_kernel_first else boot_kernel_packages | product([boot_kernel_wanted]) | map('join', '-') }}
