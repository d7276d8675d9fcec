---
# For `promtool test rules`. Each case has series that must alert beside some that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: A node that is down, one that only blinked, and one without GPU metrics
    interval: 1m
    input_series:
      - {series: 'up{job="node", node="a"}', values: "0+0x20"}
      - {series: 'up{job="gpu", node="a"}', values: "0+0x20"}
      - {series: 'up{job="node", node="b"}', values: "1+0x6 0 0 1+0x12"}
      - {series: 'up{job="node", node="c"}', values: "1+0x20"}
      - {series: 'up{job="gpu", node="c"}', values: "0+0x20"}
    alert_rule_test:
      - eval_time: 8m
        alertname: NodeDown
        exp_alerts:
          - exp_labels: {severity: "fault", job: "node", node: "a"}
            exp_annotations: {summary: "a does not answer"}
      - eval_time: 8m
        alertname: GpuMetricsMissing
        exp_alerts:
          - exp_labels: {severity: "unknown", job: "gpu", node: "c"}
            exp_annotations: {summary: "The GPUs of c are not watched"}
  - name: The worst Xid of a burst, never an application's, and not for ever
    interval: 1m
    input_series:
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="0", xid="62"}', values: "0 1+0x4 0+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="0", xid="45"}', values: "0 3+0x4 0+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="0", xid="31"}', values: "1+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="0", xid="63"}', values: "0 1+0x4 0+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="1", xid="109"}', values: "0 1+0x4 0+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="1", xid="121"}', values: "1+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="1", xid="145"}', values: "0 1+0x4 0+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="2", xid="0"}', values: "1+0x60"}
      - {series: 'DCGM_EXP_XID_ERRORS_COUNT{node="a", gpu="3"}', values: "1+0x60"}
      - {series: 'DCGM_FI_DEV_XID_ERRORS{node="a", gpu="0"}', values: "79+0x60"}
    alert_rule_test:
      - eval_time: 20m
        alertname: GpuXid
        exp_alerts:
          - exp_labels: {severity: "fault", node: "a", gpu: "0", xid: "62"}
            exp_annotations: {summary: "GPU 0 of a had Xid 62"}
          - exp_labels: {severity: "fault", node: "a", gpu: "1", xid: "109"}
            exp_annotations: {summary: "GPU 1 of a had Xid 109"}
      - eval_time: 20m
        alertname: GpuUnclassifiedXid
        exp_alerts:
          - exp_labels: {severity: "unknown", node: "a", gpu: "1", xid: "145"}
            exp_annotations: {summary: "GPU 1 of a had Xid 145; run rackctl health"}
      - eval_time: 20m
        alertname: GpuMemoryXid
        exp_alerts:
          - exp_labels: {severity: "warning", node: "a", gpu: "0", xid: "63"}
            exp_annotations: {summary: "GPU 0 of a had Xid 63"}
      - eval_time: 50m
        alertname: GpuXid
        exp_alerts: []
  - name: A failed remap
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_ROW_REMAP_FAILURE{node="a", gpu="0"}', values: "0+0x5"}
      - {series: 'DCGM_FI_DEV_ROW_REMAP_FAILURE{node="a", gpu="1"}', values: "1+0x5"}
    alert_rule_test:
      - eval_time: 2m
        alertname: GpuRowRemapFailed
        exp_alerts:
          - exp_labels: {severity: "fault", node: "a", gpu: "1"}
            exp_annotations: {summary: "GPU 1 of a must be replaced"}
  - name: Throttling, other than idle, clock settings and the power cap
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="0"}', values: "1+0x10"}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="1"}', values: "4+0x10"}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="2"}', values: "279+0x10"}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="3"}', values: "12+0x10"}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="4"}', values: "64+0x10"}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="5"}', values: "128+0x10"}
      - {series: 'DCGM_FI_DEV_CLOCKS_EVENT_REASONS{node="a", gpu="6"}', values: "36+0x10"}
    alert_rule_test:
      - eval_time: 8m
        alertname: GpuThrottledByHardware
        exp_alerts:
          - exp_labels: {severity: "fault", node: "a", gpu: "3"}
            exp_annotations: {summary: "GPU 3 of a is slowed by its hardware"}
          - exp_labels: {severity: "fault", node: "a", gpu: "4"}
            exp_annotations: {summary: "GPU 4 of a is slowed by its hardware"}
          - exp_labels: {severity: "fault", node: "a", gpu: "5"}
            exp_annotations: {summary: "GPU 5 of a is slowed by its hardware"}
      - eval_time: 8m
        alertname: GpuThrottledByHeat
        exp_alerts:
          - exp_labels: {severity: "warning", node: "a", gpu: "6"}
            exp_annotations: {summary: "GPU 6 of a is slowed by its driver to cool it"}
  - name: Heat, and DCGM's huge number for a value that it lacks
    interval: 1m
    input_series:
      - {series: 'DCGM_FI_DEV_GPU_TEMP{node="a", gpu="0"}', values: "80+0x10"}
      - {series: 'DCGM_FI_DEV_GPU_TEMP{node="a", gpu="1"}', values: "88+0x10"}
      - {series: 'DCGM_FI_DEV_MEMORY_TEMP{node="a", gpu="0"}', values: "9223372036854775794+0x10"}
      - {series: 'DCGM_FI_DEV_MEMORY_TEMP{node="a", gpu="2"}', values: "94+0x10"}
    alert_rule_test:
      - eval_time: 8m
        alertname: GpuHot
        exp_alerts:
          - exp_labels: {severity: "warning", node: "a", gpu: "1"}
            exp_annotations: {summary: "GPU 1 of a is at 88 C"}
          - exp_labels: {severity: "warning", node: "a", gpu: "2"}
            exp_annotations: {summary: "GPU 2 of a is at 94 C"}
  - name: A degraded pool
    interval: 1m
    input_series:
      - {series: 'node_zfs_zpool_state{node="a", zpool="tank", state="online"}', values: "0+0x5"}
      - {series: 'node_zfs_zpool_state{node="a", zpool="tank", state="degraded"}', values: "1+0x5"}
      - {series: 'node_zfs_zpool_state{node="b", zpool="tank", state="online"}', values: "1+0x5"}
      - {series: 'node_zfs_zpool_state{node="b", zpool="tank", state="degraded"}', values: "0+0x5"}
      - {series: 'rackctl_zpool_state{node="a", zpool="tank", state="degraded"}', values: "1+0x5"}
      - {series: 'rackctl_zpool_state{node="b", zpool="tank", state="online"}', values: "1+0x5"}
      - {series: 'rackctl_zpool_state{node="c", zpool="tank", state="unknown"}', values: "1+0x5"}
    alert_rule_test:
      - eval_time: 4m
        alertname: PoolDegraded
        exp_alerts:
          - exp_labels: {severity: "fault", node: "a", zpool: "tank", state: "degraded"}
            exp_annotations: {summary: "The pool tank on a is degraded"}
          - exp_labels: {severity: "fault", node: "c", zpool: "tank", state: "unknown"}
            exp_annotations: {summary: "The pool tank on c is unknown"}
  - name: A full disk, and a pool that no single dataset fills
    interval: 1m
    input_series:
      - {series: 'node_filesystem_size_bytes{node="a", fstype="ext4", device="os", mountpoint="/"}', values: "100+0x15"}
      - {series: 'node_filesystem_avail_bytes{node="a", fstype="ext4", device="os", mountpoint="/"}', values: "4+0x15"}
      - {series: 'node_filesystem_size_bytes{node="b", fstype="ext4", device="os", mountpoint="/"}', values: "100+0x15"}
      - {series: 'node_filesystem_avail_bytes{node="b", fstype="ext4", device="os", mountpoint="/"}', values: "6+0x15"}
      - {series: 'node_filesystem_size_bytes{node="b", fstype="squashfs", device="snap", mountpoint="/snap"}', values: "100+0x15"}
      - {series: 'node_filesystem_avail_bytes{node="b", fstype="squashfs", device="snap", mountpoint="/snap"}', values: "0+0x15"}
      - {series: 'node_filesystem_size_bytes{node="b", fstype="zfs", device="x", mountpoint="/x"}', values: "52+0x15"}
      - {series: 'node_filesystem_avail_bytes{node="b", fstype="zfs", device="x", mountpoint="/x"}', values: "4+0x15"}
      - {series: 'node_filesystem_size_bytes{node="b", fstype="zfs", device="y", mountpoint="/y"}', values: "52+0x15"}
      - {series: 'node_filesystem_avail_bytes{node="b", fstype="zfs", device="y", mountpoint="/y"}', values: "4+0x15"}
      - {series: 'node_filesystem_size_bytes{node="c", fstype="zfs", device="x", mountpoint="/x"}', values: "100+0x15"}
      - {series: 'node_filesystem_avail_bytes{node="c", fstype="zfs", device="x", mountpoint="/x"}', values: "10+0x15"}
    alert_rule_test:
      - eval_time: 12m
        alertname: DiskFull
        exp_alerts:
          - exp_labels: {severity: "fault", node: "a", fstype: "ext4", device: "os", mountpoint: "/"}
            exp_annotations: {summary: "/ on a is over 95% full"}
      - eval_time: 12m
        alertname: PoolFull
        exp_alerts:
          - exp_labels: {severity: "warning", node: "b"}
            exp_annotations: {summary: "The pool on b is over 95% full"}
  - name: InfiniBand counters that grow, but not old counts or those of a boot
    interval: 1m
    input_series:
      - {series: 'node_infiniband_symbol_error_total{node="a", device="mlx5_0"}', values: "900+0x60"}
      - {series: 'node_infiniband_symbol_error_total{node="a", device="mlx5_1"}', values: "0+5x60"}
      - {series: 'node_infiniband_link_downed_total{node="a", device="mlx5_0"}', values: "3+0x60"}
      - {series: 'node_infiniband_link_downed_total{node="a", device="mlx5_2"}', values: "0+0x50 1+0x10"}
      - {series: 'node_infiniband_link_downed_total{node="b", device="mlx5_0"}', values: "0+0x50 1+0x10"}
      - {series: 'node_infiniband_symbol_error_total{node="b", device="mlx5_0"}', values: "0+5x60"}
      - {series: 'node_boot_time_seconds{node="a"}', values: "0+0x60"}
      - {series: 'node_boot_time_seconds{node="b"}', values: "2900+0x60"}
    alert_rule_test:
      - eval_time: 55m
        alertname: InfinibandErrors
        exp_alerts:
          - exp_labels: {severity: "warning", node: "a", device: "mlx5_1"}
            exp_annotations: {summary: "mlx5_1 of a has link errors"}
      - eval_time: 55m
        alertname: InfinibandLinkLost
        exp_alerts:
          - exp_labels: {severity: "fault", node: "a", device: "mlx5_2"}
            exp_annotations: {summary: "mlx5_2 of a lost its link"}
  - name: A watch that runs, one that has stopped, one whose metrics are gone, and a tripped breaker
    interval: 1m
    input_series:
      - {series: 'rackctl_watch_heartbeat_timestamp_seconds{instance="a"}', values: "0+60x60"}
      - {series: 'rackctl_watch_interval_seconds{instance="a"}', values: "300+0x60"}
      - {series: 'rackctl_watch_heartbeat_timestamp_seconds{instance="b"}', values: "0+0x60"}
      - {series: 'rackctl_watch_interval_seconds{instance="b"}', values: "300+0x60"}
      - {series: 'rackctl_watch_heartbeat_timestamp_seconds{instance="c"}', values: "0+60x5"}
      - {series: 'rackctl_watch_interval_seconds{instance="c"}', values: "300+0x5"}
      - {series: 'rackctl_watch_breaker_tripped{instance="a"}', values: "1+0x60"}
      - {series: 'rackctl_watch_breaker_tripped{instance="b"}', values: "0+0x60"}
      - {series: 'rackctl_watch_problems{instance="a"}', values: "0+0x35 1+0x25"}
      - {series: 'rackctl_watch_problems{instance="b"}', values: "1+0x60"}
    alert_rule_test:
      - eval_time: 40m
        alertname: RackctlWatchStalled
        exp_alerts:
          - exp_labels: {severity: "fault", instance: "b"}
            exp_annotations: {summary: "rackctl watch makes no passes, so broken nodes stay in service"}
          - exp_labels: {severity: "fault", instance: "c"}
            exp_annotations: {summary: "rackctl watch makes no passes, so broken nodes stay in service"}
      - eval_time: 40m
        alertname: RackctlBreakerTripped
        exp_alerts:
          - exp_labels: {severity: "fault", instance: "a"}
            exp_annotations:
              summary: "Too many nodes failed at once, and rackctl drains no more until you reset its breaker"
      - eval_time: 40m
        alertname: RackctlWatchHasProblems
        exp_alerts:
          - exp_labels: {severity: "unknown", instance: "b"}
            exp_annotations: {summary: "rackctl watch cannot reach or do something; its log says what"}
