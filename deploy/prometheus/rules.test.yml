# Each alert fires for a series that is in trouble, and not for a healthy one beside it.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: down, but not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="headend", instance="dead"}', values: 1 1 0 0 0}
      - {series: 'up{job="headend", instance="restarted"}', values: 1 1 1 1 0}
    alert_rule_test:
      - eval_time: 4m
        alertname: HeadendDown
        exp_alerts:
          - exp_labels: {job: headend, instance: dead, severity: critical}
            exp_annotations: &down
              summary: The controller does not answer, so followers drop to the minimum rate.

  - name: down, with no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - eval_time: 4m
        alertname: HeadendDown
        exp_alerts:
          - {exp_labels: {job: headend, severity: critical}, exp_annotations: *down}

  - name: a gateway that is down or not ready
    interval: 1m
    input_series:
      - {series: 'up{job="headend-gateway", instance="dead"}', values: 0x4}
      - {series: 'headend_shape_ready{job="headend-gateway", instance="cut"}', values: 0x4}
      - {series: 'headend_radius_ready{job="headend-gateway", instance="well"}', values: 1x4}
    alert_rule_test:
      - eval_time: 4m
        alertname: HeadendGatewayNotReady
        exp_alerts:
          - exp_labels: {job: headend-gateway, instance: dead, severity: critical}
            exp_annotations: &gateway
              summary: A gateway is down or not ready, so rates may not reach the equipment.
          - exp_labels: {job: headend-gateway, instance: cut, severity: critical}
            exp_annotations: *gateway

  - name: a silent feed is told apart from a lost broker
    interval: 1m
    input_series:
      - {series: 'headend_events_total{instance="silent"}', values: 0+9x20 180x40}
      - {series: 'headend_events_total{instance="cut"}', values: 0+9x20 180x40}
      - {series: 'headend_events_total{instance="busy"}', values: 0+9x60}
      - {series: 'headend_ready{instance="silent"}', values: 1x60}
      - {series: 'headend_ready{instance="cut"}', values: 1x20 0x40}
      - {series: 'headend_ready{instance="busy"}', values: 1x59 0}
    alert_rule_test:
      - {eval_time: 45m, alertname: HeadendFeedSilent, exp_alerts: []}
      - eval_time: 55m
        alertname: HeadendFeedSilent
        exp_alerts:
          - exp_labels: {instance: silent, severity: warning}
            exp_annotations: {summary: No event has come for half an hour.}
      - eval_time: 60m
        alertname: HeadendNotReady
        exp_alerts:
          - exp_labels: {instance: cut, severity: critical}
            exp_annotations: {summary: The controller runs but cannot steer. Its /readyz says why.}

  - name: the budget matters only where it costs bandwidth
    interval: 1m
    input_series:
      - {series: 'headend_updates_total{link="tight"}', values: 0+8x120}
      - {series: 'headend_updates_total{link="good"}', values: 0+8x120}
      - {series: 'headend_updates_total{link="pinned"}', values: 0x120}
      - {series: 'headend_update_budget_per_hour{link="tight"}', values: 512x120}
      - {series: 'headend_update_budget_per_hour{link="good"}', values: 512x120}
      - {series: 'headend_update_budget_per_hour{link="pinned"}', values: 512x120}
      - {series: 'headend_used_seconds_total{link="tight"}', values: 0+30x120}
      - {series: 'headend_used_seconds_total{link="good"}', values: 0+59x120}
      - {series: 'headend_used_seconds_total{link="pinned"}', values: 0+30x120}
      - {series: 'headend_used_seconds_total{link="empty"}', values: 0x120}
      - {series: 'headend_usable_seconds_total{link="tight"}', values: 0+60x120}
      - {series: 'headend_usable_seconds_total{link="good"}', values: 0+60x120}
      - {series: 'headend_usable_seconds_total{link="pinned"}', values: 0+60x120}
      - {series: 'headend_usable_seconds_total{link="empty"}', values: 0x120}
    promql_expr_test:
      - expr: link:headend_budget_used:ratio1h{link="tight"}
        eval_time: 2h
        exp_samples: [{labels: 'link:headend_budget_used:ratio1h{link="tight"}', value: 0.9375}]
      - expr: link:headend_efficiency:ratio1h{link=~"tight|empty"}
        eval_time: 2h
        exp_samples: [{labels: 'link:headend_efficiency:ratio1h{link="tight"}', value: 0.5}]
    alert_rule_test:
      - eval_time: 2h
        alertname: HeadendUpdateRateNearBudget
        exp_alerts:
          - exp_labels: {link: tight, severity: info}
            exp_annotations: {summary: tight spends its whole budget and still wastes over a tenth.}

  - name: retunes near their budget matter only while shares are unfair
    interval: 1m
    input_series:
      - {series: 'headend_retunes_total{link="tight"}', values: 0+9x120}
      - {series: 'headend_retunes_total{link="good"}', values: 0+9x120}
      - {series: 'headend_users{link="tight"}', values: 10x120}
      - {series: 'headend_users{link="good"}', values: 10x120}
      - {series: 'headend_update_budget_per_hour{link="tight"}', values: 60x120}
      - {series: 'headend_update_budget_per_hour{link="good"}', values: 60x120}
      - {series: 'headend_weight_seconds_total{link="tight"}', values: 0+600x120}
      - {series: 'headend_weight_seconds_total{link="good"}', values: 0+600x120}
      - {series: 'headend_fair_loss_seconds_total{link="tight"}', values: 0+120x120}
      - {series: 'headend_fair_loss_seconds_total{link="good"}', values: 0+6x120}
    alert_rule_test:
      - eval_time: 2h
        alertname: HeadendRetuneRateNearBudget
        exp_alerts:
          - exp_labels: {link: tight, severity: info}
            exp_annotations: {summary: tight spends most of its retunes and is still over a tenth short of fair shares.}

  - name: starved, but not for a dip or a recovery
    interval: 1m
    input_series:
      - {series: 'headend_tokens{link="starved"}', values: 6x30 1.5x90}
      - {series: 'headend_tokens{link="dipped"}', values: 6x100 1x20}
      - {series: 'headend_tokens{link="recovered"}', values: 0x5 6x115}
    alert_rule_test:
      - {eval_time: 35m, alertname: HeadendBucketStarved, exp_alerts: []}
      - eval_time: 2h
        alertname: HeadendBucketStarved
        exp_alerts:
          - exp_labels: {link: starved, severity: warning}
            exp_annotations: {summary: starved mostly has no token to spare.}

  - name: refusals, beyond the usual and the few
    interval: 1m
    input_series:
      - {series: 'headend_arrivals_total{link="full"}', values: 0+30x60}
      - {series: 'headend_arrivals_total{link="usual"}', values: 0+100x60}
      - {series: 'headend_arrivals_total{link="quiet"}', values: 0+1x60}
      - {series: 'headend_denied_total{link="full"}', values: 0+3x60}
      - {series: 'headend_denied_total{link="usual"}', values: 0+1x60}
      - {series: 'headend_denied_total{link="quiet"}', values: 0x40 3x20}
      - {series: 'headend_excess_users{link="full"}', values: 0x40 2x20}
      - {series: 'headend_excess_users{link="usual"}', values: 0x58 1 1}
    alert_rule_test:
      - eval_time: 1h
        alertname: HeadendRefusals
        exp_alerts:
          - exp_labels: {link: full, severity: warning}
            exp_annotations: {summary: full refuses more than one arrival in twenty.}
      - eval_time: 1h
        alertname: HeadendExcessUsers
        exp_alerts:
          - exp_labels: {link: full, severity: warning}
            exp_annotations: {summary: "full is overfull: its users don't fit at the minimum rate."}

  - name: drift, corrected or not
    interval: 1m
    input_series:
      - {series: 'headend_arrivals_total{link="lossy"}', values: 0+30x120}
      - {series: 'headend_corrected_total{link="lossy"}', values: 0+0.5x120}
      - {series: 'headend_expired_total{link="lossy"}', values: 0+0.5x120}
      - {series: 'headend_arrivals_total{link="sound"}', values: 0+30x120}
      - {series: 'headend_corrected_total{link="sound"}', values: 0+0.5x120}
      - {series: 'headend_expired_total{link="sound"}', values: 0x120}
      - {series: 'headend_users{link="sound"}', values: 30x120}
      - {series: 'headend_load_erlangs{link="sound"}', values: 20x120}
      - {series: 'headend_users{link="ghosts"}', values: 20+0.7x120}
      - {series: 'headend_load_erlangs{link="ghosts"}', values: 20x120}
    alert_rule_test:
      - eval_time: 2h
        alertname: HeadendDriftSuspected
        exp_alerts:
          - exp_labels: {link: lossy, severity: warning}
            exp_annotations: {summary: lossy may be counting users who have left.}
          - exp_labels: {link: ghosts, severity: warning}
            exp_annotations: {summary: ghosts may be counting users who have left.}

  - name: bad input that goes on, lost events, and a bad reload
    interval: 1m
    input_series:
      - {series: 'headend_invalid_events_total{reason="malformed"}', values: 0+1x30}
      - {series: 'headend_invalid_events_total{reason="retained"}', values: 0x24 1x6}
      - {series: 'headend_config_reload_ok{instance="bad"}', values: 1x28 0 0}
      - {series: 'headend_config_reload_ok{instance="good"}', values: 1x30}
      - {series: 'headend_broker_losses_total{instance="lately"}', values: 0x25 1x4}
      - {series: 'headend_broker_losses_total{instance="long-ago"}', values: 0 1x29}
    alert_rule_test:
      - eval_time: 30m
        alertname: HeadendBrokerDropped
        exp_alerts:
          - exp_labels: {instance: lately, severity: warning}
            exp_annotations: {summary: "The broker dropped events, so every link is warming up again."}
      - eval_time: 30m
        alertname: HeadendInvalidEvents
        exp_alerts:
          - exp_labels: {reason: malformed, severity: warning}
            exp_annotations: {summary: Events keep being refused as malformed.}
      - eval_time: 30m
        alertname: HeadendReloadFailed
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: The configuration on disk is not the one in use.}
