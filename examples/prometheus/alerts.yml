groups:
  - name: mrcudapy
    rules:
      - alert: GpuUnhealthy
        expr: mrcudapy_gpu_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.instance }} is unfit for work. Run mrcudapy doctor there."
      - alert: GpuDriverHangs
        expr: mrcudapy_driver_answered == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "NVIDIA's driver on {{ $labels.instance }} gives no answer."
      - alert: GpuNodeUnhealthy
        expr: mrcudapy_finding{severity="error", uuid=""}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has the fault {{ $labels.id }}. Run mrcudapy doctor there."
      - alert: GpuWarning
        expr: mrcudapy_finding{severity="warning"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had the warning {{ $labels.id }} for half an hour."
      - alert: GpuMemoryWearing
        expr: increase(mrcudapy_gpu_remapped_rows_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.instance }} has replaced bad memory."
      - alert: GpuMetricsStale
        expr: time() - mrcudapy_last_run_timestamp_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "mrcudapy metrics has not run on {{ $labels.instance }} for 15 minutes."
