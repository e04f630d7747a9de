groups:
  - name: probewatch
    rules:
      - alert: ProbewatchAlerterDown
        # `up` has no series for a pod that has gone or was never scheduled.
        expr: absent(probewatch_alerter_running)
        for: 3m
        labels: {severity: critical}
        annotations: {summary: "No alerter is running, or Prometheus cannot scrape it. No probe's alert fires or resolves."}
      - alert: ProbewatchServiceDown
        expr: up{job="probewatch"} == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: ProbewatchDependencyDown
        expr: probewatch_dependency_up == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot use {{ $labels.dependency }}. Its log names the cause."}
      - alert: ProbewatchBehind
        expr: max by (topic) (probewatch_lag_seconds) > 120
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A reader of {{ $labels.topic }} is minutes behind. Add compactors."}
      - alert: ProbewatchCompactorIdle
        # Its own ticks keep it reading even when nothing happens.
        expr: (sum(rate(probewatch_consumed_records_total{topic="transitions"}[5m])) or vector(0)) == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No compactor is reading, so no change is announced."}
      - alert: ProbewatchSpoolGrowing
        expr: probewatch_spool_bytes > 16 * 1024 * 1024 or probewatch_spool_in_memory == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The spool of {{ $labels.instance }} is filling, or its disk is full."}
      - alert: ProbewatchDroppedData
        expr: increase(probewatch_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} gave something up: {{ $labels.what }}."}
      - alert: ProbewatchDeadLetters
        expr: increase(probewatch_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Inputs went to dead letters. See `probewatch dead-letters list`."}
      - alert: ProbewatchAnswersUnknown
        expr: probewatch_pods{state="unknown"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot tell whether {{ $value }} pods are ready."}
