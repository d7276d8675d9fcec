---
# The controller's time is put into the command as it is sent, so a wait for other nodes does not count as skew.
# A clock that NTP keeps is trusted over the controller's.
- name: Step a clock that is far off, and find the time daemon
  ansible.builtin.shell: |
    set -e
    controller={{ now().timestamp() | int }}
    skew=$(($(date +%s) - controller))
    synchronized=$(timedatectl show --property=NTPSynchronized --value || true)
    if [ "${skew#-}" -gt {{ base_clock_max_skew | int }} ] && [ "$synchronized" != yes ]; then
      {{ 'true' if ansible_check_mode else 'date --set "@$controller" >/dev/null' }}
      echo "stepped by $skew s"
    fi
    for daemon in chrony systemd-timesyncd; do
      if [ "$(systemctl show --property=LoadState --value "$daemon")" = loaded ]; then echo "$daemon"; fi
    done
  register: base_clock
  changed_when: "'stepped' in base_clock.stdout"
  check_mode: false

- name: Set the time zone
  ansible.builtin.file:
    src: /usr/share/zoneinfo/{{ base_timezone }}
    dest: /etc/localtime
    state: link
    follow: false

- name: Require a time daemon for the time servers
  ansible.builtin.fail:
    msg: base_ntp_servers is set, but the node has neither chrony nor systemd-timesyncd. Put one in its image.
  when:
    - base_ntp_servers | length > 0
    - base_time_daemon not in base_clock.stdout_lines

# Cloud-init replaces chrony.conf when MAAS names a time server, and its version may not read that folder.
- name: Make chrony read the folder of time servers
  ansible.builtin.lineinfile:
    path: /etc/chrony/chrony.conf
    line: sourcedir /etc/chrony/sources.d
  when: base_time_daemon == 'chrony'

- name: Name the time servers
  config_files:
    files: "{{ {base_time_servers_files[base_time_daemon]: lookup('template', base_time_daemon ~ '.j2')} }}"
  when: base_time_daemon in base_clock.stdout_lines

- name: Run the time daemon on those servers
  current_services:
    units:
      - name: "{{ base_time_daemon }}.service"
        reads: ["{{ base_time_servers_files[base_time_daemon] }}", /etc/chrony/chrony.conf]
  when: base_time_daemon in base_clock.stdout_lines
