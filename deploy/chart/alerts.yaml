groups:
- name: kube-rebalancer
  rules:
  - alert: KubeRebalancerHasNoLeader
    expr: absent(kube_rebalancer_leader == 1)
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: No replica holds the Lease, so nothing is rebalanced and no interrupted move is undone.
  - alert: KubeRebalancerPolicyNotReady
    expr: max by (policy) (kube_rebalancer_policy_ready) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Policy {{ $labels.policy }} is invalid or cannot be carried out; see its Ready condition.
  - alert: KubeRebalancerMovesFailing
    expr: |-
      sum by (policy) (increase(kube_rebalancer_moves_total{
        outcome=~"BadLanding|NotScheduled|NotReady|WrongPod|NotPermitted|ApiError"}[1h])) > 2
    labels: {severity: warning}
    annotations:
      summary: Several moves under policy {{ $labels.policy }} failed within an hour; see its status.lastRun.
  - alert: KubeRebalancerMispredicting
    expr: sum by (policy) (increase(kube_rebalancer_mispredictions_total[1h])) > 2
    labels: {severity: info}
    annotations:
      summary: The scheduler keeps placing pods elsewhere than policy {{ $labels.policy }} predicts.
  - alert: KubeRebalancerMoveStuck
    expr: max(kube_rebalancer_oldest_move_in_flight_seconds) > 1800
    labels: {severity: warning}
    annotations:
      summary: A move has been in flight for over 30 minutes.
  - alert: KubeRebalancerRunOverdue
    expr: time() - max by (policy) (kube_rebalancer_due_since_timestamp_seconds > 0) > 8 * 86400
    labels: {severity: info}
    annotations:
      summary: A run of policy {{ $labels.policy }} has been due for over a week; see its Progressing condition.
  - alert: KubeRebalancerImbalanceBlocked
    expr: |-
      max by (policy, pool) (kube_rebalancer_imbalance_points - kube_rebalancer_fixable_imbalance_points)
        > on (policy) group_left 3 * max by (policy) (kube_rebalancer_tolerance_points)
    for: 6h
    labels: {severity: info}
    annotations:
      summary: Pool {{ $labels.pool }} is far out of balance, and no move would help; see status.plan.skipped.
