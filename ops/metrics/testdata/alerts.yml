# For promtool test rules. Each check lists every alert that fires, so it also shows which do not.
rule_files: [../../alerts.yml]
evaluation_interval: 1m
tests:
  - name: one of two workers drains, and then the other dies
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 1x20}
      - {series: 'drover_draining{job="w", fleet="f", instance="b"}', values: 0x5 stale}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 7m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverNoWorker", alertstate="firing", severity="critical"}', value: 1}

  - name: a short outage, and a long one
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_broker_up{job="w", fleet="f", instance="a"}', values: 1 0 1 1 0x5}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverBrokerUnreachable", alertstate="firing", severity="critical", job="w", fleet="f", instance="a"}', value: 1}

  - name: a broker restarts, and later stays away
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_fleet_stream_replicas{stream="F_LOG", job="w", fleet="f", instance="a"}', values: 3x20}
      - {series: 'drover_fleet_stream_replicas_online{stream="F_LOG", job="w", fleet="f", instance="a"}', values: 3 2 2 3 2x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverReplicaDown", alertstate="firing", severity="warning", job="w", fleet="f"}', value: 1}

  - name: the log fills, as two workers see it, and the events are always full
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_fleet_stream_bytes{stream="F_LOG", job="w", fleet="f", instance="a"}', values: 40x4 70x14 85x5}
      - {series: 'drover_fleet_stream_bytes{stream="F_LOG", job="w", fleet="f", instance="b"}', values: 40x4 70x14 85x5}
      - {series: 'drover_fleet_stream_limit_bytes{stream="F_LOG", job="w", fleet="f", instance="a"}', values: 100x30}
      - {series: 'drover_fleet_stream_limit_bytes{stream="F_LOG", job="w", fleet="f", instance="b"}', values: 100x30}
      - {series: 'drover_fleet_stream_bytes{stream="F_EVT", job="w", fleet="f", instance="a"}', values: 100x30}
      - {series: 'drover_fleet_stream_limit_bytes{stream="F_EVT", job="w", fleet="f", instance="a"}', values: 100x30}
      - {series: 'drover_fleet_stream_bytes{stream="KV_F_SESSIONS", job="w", fleet="f", instance="a"}', values: 9000x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverStorageFilling", alertstate="firing", severity="warning", job="w", fleet="f", stream="F_LOG"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 22m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverStorageFilling", alertstate="firing", severity="warning", job="w", fleet="f", stream="F_LOG"}', value: 1}
          - {labels: 'ALERTS{alertname="DroverStorageFull", alertstate="firing", severity="critical", job="w", fleet="f", stream="F_LOG"}', value: 1}

  - name: the account is full
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_fleet_account_bytes{job="w", fleet="f", instance="a"}', values: 90x5}
      - {series: 'drover_fleet_account_limit_bytes{job="w", fleet="f", instance="a"}', values: 100x5}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverStorageFull", alertstate="firing", severity="critical", job="w", fleet="f", stream="account"}', value: 1}

  - name: a command is never admitted
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_fleet_oldest_queued_command_seconds{job="w", fleet="f", instance="a"}', values: 0+60x10}
      - {series: 'drover_fleet_oldest_queued_command_seconds{job="w", fleet="f", instance="b"}', values: 0+60x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverCommandsStuck", alertstate="firing", severity="critical", job="w", fleet="f"}', value: 1}

  - name: a wait behind a long turn is no fault, and one for a slot is
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_oldest_queued_message_seconds{reason="turn", job="w", fleet="f", instance="a"}', values: 9000+60x20}
      - {series: 'drover_oldest_queued_message_seconds{reason="no_slot", job="w", fleet="f", instance="a"}', values: 0+60x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverOutOfSlots", alertstate="firing", severity="warning", job="w", fleet="f"}', value: 1}

  - name: a worker cannot launch, and later a message has no other
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_launch_fault{agent="x", job="w", fleet="f", instance="a"}', values: 0 1x10}
      - {series: 'drover_queued_messages{reason="no_healthy_worker", job="w", fleet="f", instance="a"}', values: 0x4 1x6}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 8m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverWorkerCannotLaunch", alertstate="firing", severity="warning", job="w", fleet="f", instance="a"}', value: 1}
          - {labels: 'ALERTS{alertname="DroverNoHealthyWorker", alertstate="firing", severity="critical", job="w", fleet="f"}', value: 1}

  - name: requests stall for a moment, and then for long
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_stalled_requests{job="w", fleet="f", instance="a"}', values: 0 1 0 0 3x5}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 4m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 7m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverRequestsStalled", alertstate="firing", severity="warning", job="w", fleet="f", instance="a"}', value: 1}

  - name: no worker has the agent
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_queued_messages{reason="no_worker", job="w", fleet="f", instance="a"}', values: 0 1x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 5m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverAgentNotOffered", alertstate="firing", severity="warning", job="w", fleet="f"}', value: 1}

  - name: one agent fails often, one seldom, and one has few turns
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_turns_total{agent="often", outcome="failed", job="w", fleet="f", instance="a"}', values: 0+2x20}
      - {series: 'drover_turns_total{agent="often", outcome="completed", job="w", fleet="f", instance="a"}', values: 0+2x20}
      - {series: 'drover_turns_total{agent="seldom", outcome="failed", job="w", fleet="f", instance="a"}', values: 0+2x20}
      - {series: 'drover_turns_total{agent="seldom", outcome="completed", job="w", fleet="f", instance="a"}', values: 0+20x20}
      - {series: 'drover_turns_total{agent="few", outcome="failed", job="w", fleet="f", instance="a"}', values: 0 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverTurnsFailing", alertstate="firing", severity="warning", job="w", fleet="f", agent="often"}', value: 1}

  - name: a key is refused, and a checkpoint fails
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_turn_failures_total{agent="claude", code="provider_auth", job="w", fleet="f", instance="a"}', values: 0 0 1x20}
      - {series: 'drover_checkpoint_failures_total{job="w", fleet="f", instance="a"}', values: 0 0 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverKeyRefused", alertstate="firing", severity="warning", job="w", fleet="f", agent="claude"}', value: 1}
          - {labels: 'ALERTS{alertname="DroverCheckpointsFailing", alertstate="firing", severity="warning", job="w", fleet="f", instance="a"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m

  - name: a takeover, and later a lost lease
    interval: 1m
    input_series:
      - {series: 'drover_draining{job="w", fleet="f", instance="a"}', values: 0x40}
      - {series: 'drover_takeovers_total{job="w", fleet="f", instance="a"}', values: 0 0 3x30}
      - {series: 'drover_leases_lost_total{job="w", fleet="f", instance="a"}', values: 0x24 1x5}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 2m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverWorkerLost", alertstate="firing", severity="warning", job="w", fleet="f"}', value: 1}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
      - expr: ALERTS{alertstate="firing"}
        eval_time: 26m
        exp_samples:
          - {labels: 'ALERTS{alertname="DroverWorkerLost", alertstate="firing", severity="warning", job="w", fleet="f"}', value: 1}
