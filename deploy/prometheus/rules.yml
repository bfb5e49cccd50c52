# docs/operations.md gives the action for each alert. Test changes with:
#   promtool test rules rules.test.yml
groups:
  - name: headend
    rules:
      - record: link:headend_updates:per_hour
        expr: 3600 * rate(headend_updates_total[1h])
      - record: link:headend_budget_used:ratio1h
        expr: link:headend_updates:per_hour / headend_update_budget_per_hour
      - record: link:headend_efficiency:ratio1h
        expr: rate(headend_used_seconds_total[1h]) / (rate(headend_usable_seconds_total[1h]) > 0)
      # For per-user links. The budget of retunes is for each user.
      - record: link:headend_fair_efficiency:ratio1h
        expr: exp(-rate(headend_fair_loss_seconds_total[1h]) / (rate(headend_weight_seconds_total[1h]) > 0))
      - record: link:headend_retunes:per_user_hour
        expr: 3600 * rate(headend_retunes_total[1h]) / (avg_over_time(headend_users[1h]) > 0)
      - record: link:headend_denied:ratio30m
        expr: rate(headend_denied_total[30m]) / (rate(headend_arrivals_total[30m]) > 0)
      - record: link:headend_miscounted:increase1h
        expr: increase(headend_corrected_total[1h]) + increase(headend_expired_total[1h])
      # Below two tokens, a link can only rise to k_max.
      - record: link:headend_starved:bool
        expr: headend_tokens < bool 2

      - alert: HeadendDown
        expr: up{job="headend"} == 0 or absent(up{job="headend"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The controller does not answer, so followers drop to the minimum rate.

      - alert: HeadendNotReady
        expr: headend_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The controller runs but cannot steer. Its /readyz says why.

      - alert: HeadendGatewayNotReady
        expr: up{job="headend-gateway"} == 0 or {job="headend-gateway", __name__=~".+_ready"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A gateway is down or not ready, so rates may not reach the equipment.

      - alert: HeadendFeedSilent
        expr: increase(headend_events_total[15m]) == 0 and headend_ready == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No event has come for half an hour.

      # Good tables spend nearly the whole budget, so that alone is no news.
      - alert: HeadendUpdateRateNearBudget
        expr: link:headend_budget_used:ratio1h > 0.9 and link:headend_efficiency:ratio1h < 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.link }} spends its whole budget and still wastes over a tenth."

      - alert: HeadendRetuneRateNearBudget
        expr: |
          link:headend_retunes:per_user_hour > 0.8 * headend_update_budget_per_hour
          and link:headend_fair_efficiency:ratio1h < 0.9
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.link }} spends most of its retunes and is still over a tenth short of fair shares."

      - alert: HeadendBucketStarved
        expr: avg_over_time(link:headend_starved:bool[1h]) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.link }} mostly has no token to spare."

      - alert: HeadendRefusals
        expr: link:headend_denied:ratio30m > 0.05 and increase(headend_denied_total[30m]) >= 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.link }} refuses more than one arrival in twenty."

      - alert: HeadendExcessUsers
        expr: headend_excess_users > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.link }} is overfull: its users don't fit at the minimum rate."

      # Either the count keeps being corrected, or it is far above what the arrivals explain.
      - alert: HeadendDriftSuspected
        expr: |
          link:headend_miscounted:increase1h > 0.02 * increase(headend_arrivals_total[1h]) + 5
          or
          avg_over_time(headend_users[1h]) > 2 * avg_over_time(headend_load_erlangs[1h]) + 5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.link }} may be counting users who have left."

      - alert: HeadendBrokerDropped
        expr: increase(headend_broker_losses_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The broker dropped events, so every link is warming up again.

      - alert: HeadendInvalidEvents
        expr: increase(headend_invalid_events_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Events keep being refused as {{ $labels.reason }}."

      - alert: HeadendReloadFailed
        expr: headend_config_reload_ok == 0
        labels: {severity: warning}
        annotations:
          summary: The configuration on disk is not the one in use.
