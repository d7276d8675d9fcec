---
# Managed by rackctl.
groups:
  - name: nodes
    rules:
      - alert: NodeDown
        expr: up{job="node"} == 0
        for: 5m
        labels: {severity: fault}
        annotations: {summary: "{{ $labels.node }} does not answer"}
      - alert: DiskFull
        expr: >-
          1 - node_filesystem_avail_bytes{fstype=~"ext4|xfs|btrfs|vfat"} / node_filesystem_size_bytes > 0.95
        for: 10m
        labels: {severity: fault}
        annotations: {summary: "{{ $labels.mountpoint }} on {{ $labels.node }} is over 95% full"}
      # A dataset's size is its own data and the pool's free space, so an empty one never looks full.
      - alert: PoolFull
        expr: >-
          max by (node, rack) (node_filesystem_avail_bytes{fstype="zfs"})
          < 0.05 * (max by (node, rack) (node_filesystem_avail_bytes{fstype="zfs"}) + sum by (node, rack)
          (max by (node, rack, device) (node_filesystem_size_bytes{fstype="zfs"} - node_filesystem_avail_bytes)))
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The pool on {{ $labels.node }} is over 95% full"}
      - alert: PoolDegraded
        expr: rackctl_zpool_state{state!="online"} == 1 or node_zfs_zpool_state{state!="online"} == 1
        for: 2m
        labels: {severity: fault}
        annotations: {summary: "The pool {{ $labels.zpool }} on {{ $labels.node }} is {{ $labels.state }}"}

  - name: gpus
    rules:
      - alert: GpuMetricsMissing
        expr: up{job="gpu"} == 0 unless on (node) up{job="node"} == 0
        for: 5m
        labels: {severity: unknown}
        annotations: {summary: "The GPUs of {{ $labels.node }} are not watched"}
      # The gauge of the last Xid stays set after a recovery, and hides the worst of a burst. These are counts.
      # 13, 31, 32, 43, 45, 69 and 94 are the application's. 63 and 92 can wait.
      - alert: GpuXid
        expr: max_over_time(DCGM_EXP_XID_ERRORS_COUNT{xid!~"|0|13|31|32|43|45|69|94|63|92"}[30m]) > 0
        labels: {severity: fault}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} had Xid {{ $labels.xid }}"}
      - alert: GpuMemoryXid
        expr: max_over_time(DCGM_EXP_XID_ERRORS_COUNT{xid=~"63|92"}[30m]) > 0
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} had Xid {{ $labels.xid }}"}
      - alert: GpuRowRemapFailed
        expr: DCGM_FI_DEV_ROW_REMAP_FAILURE == 1
        labels: {severity: fault}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} must be replaced"}
      # PromQL has no bit operators. 8 is hardware slowdown, 64 hardware thermal slowdown and 128 the power brake.
      - alert: GpuThrottledByHardware
        expr: >-
          floor(DCGM_FI_DEV_CLOCKS_EVENT_REASONS / 8) % 2 > 0 or floor(DCGM_FI_DEV_CLOCKS_EVENT_REASONS / 64) % 4 > 0
        for: 2m
        labels: {severity: fault}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is slowed by its hardware"}
      - alert: GpuThrottledByHeat
        expr: floor(DCGM_FI_DEV_CLOCKS_EVENT_REASONS / 32) % 2 > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is slowed by its driver to cool it"}
      - alert: GpuHot
        expr: DCGM_FI_DEV_GPU_TEMP > 85 < 200 or DCGM_FI_DEV_MEMORY_TEMP > 90 < 200
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "GPU {{ $labels.gpu }} of {{ $labels.node }} is at {{ $value }} C"}

  # Healthy ports carry old counts, so only growth matters. A boot makes errors of its own.
  - name: infiniband
    rules:
      - alert: InfinibandErrors
        expr: >-
          (increase(node_infiniband_symbol_error_total[15m]) > 10
          or increase(node_infiniband_port_errors_received_total[15m]) > 10
          or increase(node_infiniband_link_error_recovery_total[15m]) > 0)
          unless on (node) time() - node_boot_time_seconds < 1800
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.device }} of {{ $labels.node }} has link errors"}
      - alert: InfinibandLinkLost
        expr: >-
          increase(node_infiniband_link_downed_total[15m]) > 0 unless on (node) time() - node_boot_time_seconds < 1800
        labels: {severity: fault}
        annotations: {summary: "{{ $labels.device }} of {{ $labels.node }} lost its link"}
