# Add this file to Prometheus's rule_files. docs/commands.md describes the metrics.
groups:
  - name: faultmap
    rules:
      # A full cache reaches its limit at every read, so it takes repeats to make that a problem.
      - alert: ThrashingAtMemoryLimit
        expr: |
          sum by (instance, limit) (rate(faultmap_limit_hits_total[5m])) > 0
          and on (instance) sum by (instance) (rate(faultmap_repeat_misses_total[5m])) > 20
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} reads the same pages again and again at the limit in {{ $labels.limit }}"
          description: "faultmap report on its log names the files, and the setting to raise."

      # Stalls are measured only with --stalls.
      - alert: TimeLostToMappedFiles
        expr: |
          sum by (instance, name) (
            label_replace(rate(faultmap_stall_seconds_total[5m]), "in", "stalls", "", "")
            or rate(faultmap_populate_seconds_total[5m])
          ) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.name $labels.instance }} waits {{ $value | humanizeDuration }} a second for mapped files"
          description: "topk(5, rate(faultmap_stall_seconds_total[5m])) names the files."
