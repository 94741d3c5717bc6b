# A Prometheus rule file. With the Prometheus Operator, make it the spec of a PrometheusRule.
groups:
- name: excise
  rules:
  - alert: ExciseRemovalStalled
    expr: sum by (kind, reason) (excise_stalled_removals) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "A {{ $labels.kind }} is stalled with {{ $labels.reason }}; see kubectl get removals -A -o wide"
  - alert: ExciseRemovingMuch
    expr: sum(increase(excise_objects_total{outcome=~"Removed|Deleted"}[10m])) > 1000
    labels: {severity: info}
    annotations:
      summary: Excise changed more than 1000 objects in ten minutes; check that this is meant
  - alert: ExciseCannotWriteStatus
    expr: sum(rate(controller_runtime_reconcile_errors_total{job="excise"}[10m])) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Excise keeps failing to read removals or write their status; see its log
  - alert: ExciseHasNoLeader
    # With leader election off there is no such metric, and a replica that is up is at work.
    expr: |
      absent(
        leader_election_master_status{job="excise"} == 1
        or (up{job="excise"} == 1 unless on (instance) leader_election_master_status{job="excise"})
      )
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No replica of Excise is at work
