# Prometheus alert rules for Bridle. A site that has no controller should delete the first group.
groups:
  - name: bridle-cluster
    rules:
      - alert: BridleNoLeader
        expr: absent(bridle_controller_leader == 1 and time() - bridle_controller_written_timestamp_seconds < 300)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "No controller leads, so no queued job starts"
          description: "Running jobs are not affected. Read the controller's journal, and check its store."
      - alert: BridleBrokerDown
        expr: bridle_controller_broker_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.controller }} has no broker"
          description: "Check nats-server, and that the certificates have not expired."
      - alert: BridleNoStandby
        expr: bridle_cluster_standbys == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "No controller stands by"
          description: "Start the other controller, or read its journal."
      - alert: BridleNodesDown
        expr: bridle_cluster_nodes{state="down"} > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Nodes that are down: {{ $value }}"
          description: "`bridle nodes` names them."
      - alert: BridleSavesFailing
        expr: increase(bridle_cluster_failed_saves_total[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Checkpoints have failed in the last 30 minutes"
          description: "`bridle events --rule checkpoint` says which, and why."
      - alert: BridleLongWait
        expr: bridle_cluster_longest_wait_seconds > 2 * 86400
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A job has waited over two days for room"
          description: "`bridle why ID` says what it needs."
  - name: bridle-nodes
    rules:
      - alert: BridleNodeFault
        expr: bridle_node_fault == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.check }} check fails on {{ $labels.instance }}"
          description: "The node starts no job. `bridle doctor` there gives the remedy."
      - alert: BridleStoreNotWritable
        expr: bridle_store_writable == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The agent on {{ $labels.instance }} cannot store its records"
          description: "The disk of its state directory is probably full."
