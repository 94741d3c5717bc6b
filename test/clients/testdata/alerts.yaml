rule_files: [../../../config/prometheus/alerts.yaml]
tests:
- name: a stall fires after 15 minutes, and ends with the stall
  interval: 1m
  input_series:
  - {series: 'excise_stalled_removals{kind="ResourceRemoval",reason="Forbidden"}', values: 1x20 0x10}
  alert_rule_test:
  - {alertname: ExciseRemovalStalled, eval_time: 14m}
  - alertname: ExciseRemovalStalled
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, kind: ResourceRemoval, reason: Forbidden}
      exp_annotations: {summary: A ResourceRemoval is stalled with Forbidden; see kubectl get removals -A -o wide}
  - {alertname: ExciseRemovalStalled, eval_time: 22m}

- name: the first burst of deletes fires, and a preview does not
  interval: 1m
  input_series:
  - {series: 'excise_objects_total{kind="ResourceRemoval",outcome="Planned"}', values: 0x4 5000x40}
  - {series: 'excise_objects_total{kind="ResourceRemoval",outcome="Deleted"}', values: 0x14 1201x30}
  alert_rule_test:
  - {alertname: ExciseRemovingMuch, eval_time: 10m}
  - alertname: ExciseRemovingMuch
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: info}
      exp_annotations: {summary: Excise changed more than 1000 objects in ten minutes; check that this is meant}
  - {alertname: ExciseRemovingMuch, eval_time: 30m}

- name: one error is quiet, and errors that go on fire
  interval: 1m
  input_series:
  - {series: 'controller_runtime_reconcile_errors_total{job="excise"}', values: 0 1x29 2+1x30}
  alert_rule_test:
  - {alertname: ExciseCannotWriteStatus, eval_time: 20m}
  - alertname: ExciseCannotWriteStatus
    eval_time: 50m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: Excise keeps failing to read removals or write their status; see its log}

- name: a leader is quiet, and replicas that all stand by fire
  interval: 1m
  input_series:
  - {series: 'up{job="excise",instance="a"}', values: 1x40}
  - {series: 'up{job="excise",instance="b"}', values: 1x40}
  - {series: 'leader_election_master_status{job="excise",instance="a",name="excise"}', values: 1x20 0x20}
  - {series: 'leader_election_master_status{job="excise",instance="b",name="excise"}', values: 0x40}
  alert_rule_test:
  - {alertname: ExciseHasNoLeader, eval_time: 20m}
  - alertname: ExciseHasNoLeader
    eval_time: 35m
    exp_alerts: &noLeader
    - exp_labels: {severity: warning}
      exp_annotations: {summary: No replica of Excise is at work}

- name: with leader election off it is quiet while the replica is up
  interval: 1m
  input_series:
  - {series: 'up{job="excise",instance="a"}', values: 1x20 0x20}
  alert_rule_test:
  - {alertname: ExciseHasNoLeader, eval_time: 20m}
  - {alertname: ExciseHasNoLeader, eval_time: 35m, exp_alerts: *noLeader}

- name: it fires when nothing is scraped at all
  alert_rule_test:
  - {alertname: ExciseHasNoLeader, eval_time: 11m, exp_alerts: *noLeader}
