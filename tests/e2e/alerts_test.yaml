# For `promtool test rules`: an election raises no alert, and a lost quorum does.
rule_files: [../../deploy/monitoring/alerts.yaml]
tests:
  - interval: 30s
    input_series:
      - series: flotilla_leaderless_replicas{job="flotilla", instance="n1"}
        values: 0 40 0 0 0 7 7 7 7
    alert_rule_test:
      - {eval_time: 2m, alertname: FlotillaGroupsLeaderless, exp_alerts: []}
      - eval_time: 4m
        alertname: FlotillaGroupsLeaderless
        exp_alerts:
          - exp_labels: {job: flotilla, severity: critical}
            exp_annotations:
              summary: A node knows no leader for 7 groups.
              runbook: docs/recovery.md#a-lost-quorum
