---
- name: Read back what is in force
  ansible.builtin.shell: |
    apt-config dump APT::Periodic::Unattended-Upgrade
    for file in {{ base_cpufreq_folder | quote }}/policy*/scaling_governor; do
      if [ -e "$file" ]; then echo "governor $(cat "$file")"; fi
    done
    systemctl show --property=DefaultLimitMEMLOCK
  register: base_in_force
  changed_when: false
  failed_when: >-
    'APT::Periodic::Unattended-Upgrade "0";' not in base_in_force.stdout_lines
    or base_in_force.stdout_lines | select('match', 'governor ') | reject('eq', 'governor ' ~ base_cpu_governor) | length > 0
    or (base_locked_memory == 'unlimited' and 'DefaultLimitMEMLOCK=infinity' not in base_in_force.stdout_lines)
  when: not ansible_check_mode
