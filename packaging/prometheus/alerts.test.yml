# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: Only hits together with repeats are thrashing
    interval: 1m
    input_series:
      - series: faultmap_limit_hits_total{instance="thrashes", limit="/db.service/memory.max"}
        values: 0+600x30
      - series: faultmap_repeat_misses_total{instance="thrashes", path="/a"}
        values: 0+900x30
      - series: faultmap_repeat_misses_total{instance="thrashes", path="/b"}
        values: 0+900x30
      - series: faultmap_limit_hits_total{instance="streams", limit="/backup.service/memory.max"}
        values: 0+600x30
      - series: faultmap_repeat_misses_total{instance="streams", path="/a"}
        values: 0+60x30
      - series: faultmap_limit_hits_total{instance="evicts", limit="/db.service/memory.max"}
        values: 5+0x30
      - series: faultmap_repeat_misses_total{instance="evicts", path="/a"}
        values: 0+9000x30
    alert_rule_test:
      - eval_time: 5m
        alertname: ThrashingAtMemoryLimit
      - eval_time: 20m
        alertname: ThrashingAtMemoryLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: thrashes, limit: /db.service/memory.max}
            exp_annotations:
              summary: thrashes reads the same pages again and again at the limit in /db.service/memory.max
              description: faultmap report on its log names the files, and the setting to raise.

  - name: Stalls and populating add up to the time lost
    interval: 1m
    input_series:
      - series: faultmap_stall_seconds_total{instance="one", path="/a"}
        values: 0+4.5x30
      - series: faultmap_populate_seconds_total{instance="one", path="/a"}
        values: 0+4.5x30
      - series: faultmap_stall_seconds_total{instance="host", path="/a", name="db.service"}
        values: 0+30x30
      - series: faultmap_stall_seconds_total{instance="host", path="/a", name="web.service"}
        values: 0+3x30
    alert_rule_test:
      - eval_time: 20m
        alertname: TimeLostToMappedFiles
        exp_alerts:
          - exp_labels: {severity: warning, instance: one}
            exp_annotations:
              summary: one waits 150ms a second for mapped files
              description: topk(5, rate(faultmap_stall_seconds_total[5m])) names the files.
          - exp_labels: {severity: warning, instance: host, name: db.service}
            exp_annotations:
              summary: db.service waits 500ms a second for mapped files
              description: topk(5, rate(faultmap_stall_seconds_total[5m])) names the files.
