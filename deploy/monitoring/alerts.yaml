# Alerting rules for Prometheus. They expect one job for each cluster, whose name starts with
# `flotilla`. A runbook is a page of the manual; put the address of your copy before it.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaNodeDown
        expr: up{job=~"flotilla.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/recovery.md#recovery

      - alert: FlotillaGroupsLeaderless
        expr: max by (job) (flotilla_leaderless_replicas) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A node knows no leader for {{ $value }} groups."
          runbook: docs/recovery.md#a-lost-quorum

      - alert: FlotillaGroupsUnderReplicated
        expr: sum by (job) (flotilla_under_replicated_groups) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} groups lack a live voter."
          runbook: docs/operations.md#wipe-a-node-or-replace-its-machine

      - alert: FlotillaGroupsLagging
        expr: sum by (job) (flotilla_lagging_groups) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} groups have a replica that is behind."
          runbook: docs/operations.md#snapshots

      - alert: FlotillaAlarm
        expr: max by (job) (flotilla_alarms) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The cluster has {{ $value }} alarms; `flotilla status` lists them."
          runbook: docs/recovery.md#recovery

      - alert: FlotillaDiskFilling
        expr: predict_linear(flotilla_disk_free_bytes[1h], 6 * 3600) < 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} will be full within six hours."
          runbook: docs/recovery.md#a-full-disk

      - alert: FlotillaDiskSlow
        expr: >
          histogram_quantile(0.99, rate(flotilla_log_write_duration_seconds_bucket[5m])) > 0.5
          or flotilla_stuck == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits for its disk."
          runbook: docs/operations.md#drain-a-node

      - alert: FlotillaNearQuota
        expr: >
          sum by (job, keyspace) (flotilla_keyspace_bytes)
          / max by (job, keyspace) (flotilla_keyspace_quota_bytes > 0) > 0.9
          or max by (job, keyspace) (flotilla_keyspace_shard_quota_used_ratio) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Keyspace {{ $labels.keyspace }} is near a quota."
          runbook: docs/operations.md#alarms-and-quotas

      - alert: FlotillaTenantFull
        expr: max by (job) (flotilla_full_tenants) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tenants are refused writes; `flotilla tenant list` names them."
          runbook: docs/operations.md#tenants

      - alert: FlotillaCallsFailing
        expr: >
          sum by (job) (rate(flotilla_calls_total{reason=~"NO_QUORUM|OUTCOME_UNKNOWN|OVERLOADED"}[5m]))
          / sum by (job) (rate(flotilla_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls fail for the cluster's sake."
          runbook: docs/monitoring.md#find-the-sick-group

      - alert: FlotillaCertificateExpiring
        expr: flotilla_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} for {{ $labels.use }} ends within 14 days."
          runbook: docs/security.md#security

      - alert: FlotillaBackupOld
        expr: time() - max by (job) (flotilla_last_backup_timestamp_seconds) > 2 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The whole cluster has had no backup for two days.
          runbook: docs/backup.md#taking-one
