---
- name: Verify
  hosts: all
  become: true
  tasks:
    - name: Read what is in force
      ansible.builtin.shell: |
        echo "offset $(cat /var/tmp/clock-offset)"
        cat /var/cpufreq/policy*/scaling_governor
        echo "zone $(readlink /etc/localtime)"
        systemd-analyze cat-config systemd/timesyncd.conf
        systemctl show --property=DefaultLimitNOFILE --property=DefaultLimitMEMLOCK
        for unit in apt-daily-upgrade.timer unattended-upgrades cpu-governor; do
          echo "$unit $(systemctl is-enabled $unit)"
        done
        echo "timer $(systemctl is-active apt-daily-upgrade.timer)"
        echo "login files $(su ubuntu --command 'ulimit -Sn')"
        echo "failed: $(systemctl list-units --state=failed --no-legend --plain 'apt*' 'cpu*')"
        command -v curl
      register: base_found
      changed_when: false

    - name: Compare it with what was asked for
      ansible.builtin.assert:
        that:
          - base_found.stdout_lines[0].split()[1] | int | abs < 30
          - base_found.stdout_lines[1:3] == ['performance', 'performance']
          - expected | difference(base_found.stdout_lines) == []
        fail_msg: "{{ base_found.stdout_lines | reject('match', '#') }}"
      vars:
        expected:
          - zone /usr/share/zoneinfo/Europe/Oslo
          - NTP=127.0.0.1
          - DefaultLimitNOFILE=4096
          - DefaultLimitMEMLOCK=infinity
          - apt-daily-upgrade.timer masked
          - unattended-upgrades masked
          - cpu-governor enabled
          - timer inactive
          - login files 4096
          - "failed: "
          - /usr/bin/curl

    - name: Serve an apt proxy's port, to see that apt goes there
      ansible.builtin.command: >-
        systemd-run --unit=stand-in-proxy python3 -u -m http.server --bind 127.0.0.1 --directory /var/empty 3142
      changed_when: true

    - name: Set that proxy, whose answers fail the role's apt update
      block:
        - name: Apply the role's apt tasks
          ansible.builtin.include_role:
            name: base
            tasks_from: apt
          vars:
            base_apt_proxy: http://127.0.0.1:3142
      rescue:
        - name: Go on to the proxy's log
          ansible.builtin.debug:
            msg: The stand-in has no packages.

    - name: Require that apt asked the proxy
      ansible.builtin.command: journalctl --unit=stand-in-proxy --grep='GET http://.*InRelease'
      changed_when: false
