---
- name: Verify
  hosts: all
  become: true
  gather_facts: false
  vars:
    query_url: http://127.0.0.1:9090/api/v1/query?query=
  tasks:
    - name: Copy the rules' unit tests
      ansible.builtin.copy:
        src: alerts_test.yml
        dest: /etc/prometheus/rackctl/
        mode: "0644"

    - name: Run them
      ansible.builtin.command: promtool test rules /etc/prometheus/rackctl/alerts_test.yml
      changed_when: false

    - name: Require real samples, the sheet's labels, and an alert on its way for the exporter that is not there
      ansible.builtin.uri:
        url: "{{ query_url }}{{ item | urlencode }}"
      register: monitoring_answer
      until: monitoring_answer.json.data.result | length == 1
      retries: 30
      delay: 1
      loop:
        - node_memory_MemTotal_bytes{node="gpu001", rack="r01"} > 0
        - up{node="cpu002", rack='r"2', instance="[::1]:9100"}
        - count(up{job="gpu"}) == 1
        - ALERTS{alertname="GpuMetricsMissing", node="gpu001"}

    - name: Read the dashboard
      ansible.builtin.slurp:
        src: /var/lib/grafana/dashboards/rackctl.json
      register: monitoring_dashboard

    - name: Require that Prometheus takes each of its queries
      ansible.builtin.uri:
        url: "{{ query_url }}{{ item.targets[0].expr | regex_replace('[$](rack|node)', '.*') | urlencode }}"
      loop: "{{ (monitoring_dashboard.content | b64decode | from_json).panels }}"
      loop_control: {label: "{{ item.title }}"}

    - name: Lay out a sysfs and a procfs, and require the real exporter to make the rules' metrics of them  # noqa: risky-shell-pipe
      ansible.builtin.shell: |
        set -e
        mkdir -p /tmp/proc/spl/kstat/zfs/tank /tmp/sys/class/infiniband/mlx5_0/ports/1/counters
        echo DEGRADED >/tmp/proc/spl/kstat/zfs/tank/state
        cd /tmp/sys/class/infiniband/mlx5_0
        echo 1 | tee board_id fw_ver hca_type >/dev/null
        cd ports/1
        echo '4: ACTIVE' >state && echo '5: LinkUp' >phys_state && echo '400 Gb/sec (4X NDR)' >rate
        cd counters
        echo 3 | tee symbol_error port_rcv_errors link_error_recovery link_downed port_xmit_data >/dev/null
        systemd-run prometheus-node-exporter --web.listen-address=127.0.0.1:9101 --path.sysfs=/tmp/sys \
          --path.procfs=/tmp/proc --collector.disable-defaults --collector.infiniband --collector.zfs
        until busybox wget -q -O /tmp/metrics http://127.0.0.1:9101/metrics; do sleep 0.5; done
        # The older exporter has no such metric, which is why the zfs role publishes its own.
        grep 'build_info.*version="1.3.1"' /tmp/metrics || grep -x 'node_zfs_zpool_state{state="degraded",zpool="tank"} 1' /tmp/metrics
        for metric in $(grep -ohE 'node_infiniband_\w+' /etc/prometheus/rackctl/alerts.yml /var/lib/grafana/dashboards/*); do
          grep "^$metric{" /tmp/metrics
        done
      timeout: 120
      changed_when: true
