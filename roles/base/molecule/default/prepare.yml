---
# A container shares the host's clock and CPUs, and must change neither. So both get stand-ins.
- name: Give the node a slow clock and two CPUs that save power
  hosts: all
  become: true
  gather_facts: false
  tasks:
    - name: Make a date that is two hours slow until it is set
      ansible.builtin.copy:
        dest: /usr/local/bin/date
        mode: "0755"
        content: |
          #!/bin/sh
          if [ "$1" = --set ]; then echo $((${2#@} - $(/bin/date +%s))) >/var/tmp/clock-offset; exit; fi
          exec /bin/date --date "@$(($(/bin/date +%s) + $(cat /var/tmp/clock-offset)))" "$@"

    - name: Set the stand-ins' starting state
      ansible.builtin.shell: |
        set -e
        echo -7200 >/var/tmp/clock-offset
        printf '#!/bin/sh\necho no\n' >/usr/local/bin/timedatectl
        chmod +x /usr/local/bin/timedatectl
        for cpu in 0 1; do
          mkdir -p /var/cpufreq/policy$cpu
          echo powersave >/var/cpufreq/policy$cpu/scaling_governor
        done
      changed_when: true
