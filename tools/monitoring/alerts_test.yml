# promtool test rules alerts_test.yml
# Each alert must be quiet at one time, and fire at another.
rule_files: [alerts.yml]
tests:
  - name: a failover is no alarm, and the loss of both controllers is
    interval: 1m
    input_series:
      - {series: 'bridle_controller_leader{controller="a"}', values: '1x5 0x30'}
      - {series: 'bridle_controller_leader{controller="b"}', values: '0x6 1x10 0x18'}
      - {series: 'bridle_controller_written_timestamp_seconds{controller="a"}', values: '0+60x36'}
      - {series: 'bridle_controller_written_timestamp_seconds{controller="b"}', values: '0+60x36'}
    alert_rule_test:
      - {alertname: BridleNoLeader, eval_time: 8m, exp_alerts: []}
      - alertname: BridleNoLeader
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller leads, so no queued job starts"
              description: "Running jobs are not affected. Read the controller's journal, and check its store."
  - name: a controller that was killed leaves its file behind
    interval: 1m
    input_series:
      - {series: 'bridle_controller_leader{controller="a"}', values: '1x30'}
      - {series: 'bridle_controller_written_timestamp_seconds{controller="a"}', values: '0+60x10 600x20'}
    alert_rule_test:
      - {alertname: BridleNoLeader, eval_time: 12m, exp_alerts: []}
      - alertname: BridleNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller leads, so no queued job starts"
              description: "Running jobs are not affected. Read the controller's journal, and check its store."
  - name: the broker may restart
    interval: 1m
    input_series:
      - {series: 'bridle_controller_broker_up{controller="a"}', values: '1 0 1 1 0x10'}
    alert_rule_test:
      - {alertname: BridleBrokerDown, eval_time: 2m, exp_alerts: []}
      - alertname: BridleBrokerDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, controller: a}
            exp_annotations:
              summary: "a has no broker"
              description: "Check nats-server, and that the certificates have not expired."
  - name: the standby goes
    interval: 1m
    input_series:
      - {series: 'bridle_cluster_standbys', values: '1x5 0x20'}
    alert_rule_test:
      - {alertname: BridleNoStandby, eval_time: 10m, exp_alerts: []}
      - alertname: BridleNoStandby
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "No controller stands by"
              description: "Start the other controller, or read its journal."
  - name: nodes may reboot
    interval: 1m
    input_series:
      - {series: 'bridle_cluster_nodes{state="down"}', values: '1x5 0 2x20'}
      - {series: 'bridle_cluster_nodes{state="up"}', values: '8x30'}
    alert_rule_test:
      - {alertname: BridleNodesDown, eval_time: 12m, exp_alerts: []}
      - alertname: BridleNodesDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, state: down}
            exp_annotations:
              summary: "Nodes that are down: 2"
              description: "`bridle nodes` names them."
  - name: a save fails
    interval: 1m
    input_series:
      - {series: 'bridle_cluster_failed_saves_total', values: '0x5 1x60'}
    alert_rule_test:
      - {alertname: BridleSavesFailing, eval_time: 45m, exp_alerts: []}
      - alertname: BridleSavesFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Checkpoints have failed in the last 30 minutes"
              description: "`bridle events --rule checkpoint` says which, and why."
  - name: a job starves
    interval: 1m
    input_series:
      - {series: 'bridle_cluster_longest_wait_seconds', values: '172000+60x40'}
    alert_rule_test:
      - {alertname: BridleLongWait, eval_time: 12m, exp_alerts: []}
      - alertname: BridleLongWait
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A job has waited over two days for room"
              description: "`bridle why ID` says what it needs."
  - name: a check fails
    interval: 1m
    input_series:
      - {series: 'bridle_node_fault{instance="n1", check="store"}', values: '0x3 1x20'}
    alert_rule_test:
      - {alertname: BridleNodeFault, eval_time: 5m, exp_alerts: []}
      - alertname: BridleNodeFault
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, check: store}
            exp_annotations:
              summary: "The store check fails on n1"
              description: "The node starts no job. `bridle doctor` there gives the remedy."
  - name: a disk fills
    interval: 1m
    input_series:
      - {series: 'bridle_store_writable{instance="n1"}', values: '1x3 0x20'}
    alert_rule_test:
      - {alertname: BridleStoreNotWritable, eval_time: 5m, exp_alerts: []}
      - alertname: BridleStoreNotWritable
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1}
            exp_annotations:
              summary: "The agent on n1 cannot store its records"
              description: "The disk of its state directory is probably full."
