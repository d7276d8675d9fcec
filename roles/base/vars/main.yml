---
base_time_daemon: "{{ 'chrony' if 'chrony' in base_clock.stdout_lines else 'systemd-timesyncd' }}"
base_time_servers_files:
  chrony: /etc/chrony/sources.d/rackctl.sources
  systemd-timesyncd: /etc/systemd/timesyncd.conf.d/rackctl.conf
