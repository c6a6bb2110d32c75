groups:
  - name: turngate
    rules:
      - alert: TurngateReplicaDown
        expr: up{job="turngate"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} can't be scraped."

      - alert: TurngateDependencyDown
        expr: min by (dependency) (turngate_dependency_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "A replica can't reach its {{ $labels.dependency }}. /readyz stays green meanwhile."

      - alert: TurngateProviderFailing
        # Refusals of a caller's own request are left out.
        expr: |
          sum by (provider) (rate(turngate_attempts_total{
            reason!~"ok|cancelled|unsupported|bad_request|context|signature|malformed_call|not_found"}[5m]))
          / sum by (provider) (rate(turngate_attempts_total[5m])) > 0.2
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Over a fifth of the attempts at {{ $labels.provider }} fail."

      - alert: TurngateOverloaded
        expr: sum(rate(turngate_refusals_total{reason="gateway_overloaded"}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Turns are refused at max_turns. Add workers or replicas."

      - alert: TurngateTurnsFailing
        expr: |
          sum by (model) (rate(turngate_turns_total{outcome=~"failed|time_limit|stalled"}[10m]))
          / sum by (model) (rate(turngate_turns_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the turns on {{ $labels.model }} fail."

      - alert: TurngateTargetCooling
        expr: min by (target) (turngate_target_healthy) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} has not answered since its cooldown began."

      - alert: TurngateToolsFailing
        expr: |
          sum by (server) (rate(turngate_tool_calls_total{result=~"error|timeout"}[10m]))
          / sum by (server) (rate(turngate_tool_calls_total[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most calls of the tool server {{ $labels.server }} fail."

      - alert: TurngateEventLoopBlocked
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(turngate_event_loop_lag_seconds_bucket[5m])))
          > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of CPU, or an async tool blocks."

      - alert: TurngateReloadFailed
        expr: turngate_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new config and serves the old one. Its log says why."

      - alert: TurngateBudgetRunningOut
        expr: max by (scope, name, period) (turngate_budget_used_ratio) >= 0.8
        labels: {severity: warning}
        annotations:
          summary: >-
            The {{ $labels.scope }} {{ $labels.name }} has spent {{ $value | humanizePercentage }} of its
            budget for the {{ $labels.period }}.

      - alert: TurngateUnpricedUsage
        expr: sum by (model) (increase(turngate_unpriced_total[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.model }} has no price, so its cost is missing. Add one under `prices` or `media_prices`."
