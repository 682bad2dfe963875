# Counting. increase() extrapolates, so that two events can read as 2.02, and it misses whatever precedes a
# series' first sample. These rules add up the rise in each 15 seconds instead. A counter that has fallen, or
# is new, rose from zero; unless no leader was seen before, in which case its events may be of any age.
#
# Changes of leader. A policy's gauges vanish until the next leader has set them, which would restart `for`.
# So their last values stand in for up to 10 minutes, unless there is a leader that does not know the policy.
# A leader has last_success_timestamp_seconds from the moment it does.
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
    expr: |-
      (
        max by (policy) (kube_rebalancer_policy_ready)
        or max by (policy) (last_over_time(kube_rebalancer_policy_ready[10m]))
          and on (policy) kube_rebalancer_last_success_timestamp_seconds
        or max by (policy) (last_over_time(kube_rebalancer_policy_ready[10m]))
          unless on () kube_rebalancer_leader == 1
      ) == 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Policy {{ $labels.policy }} is invalid or cannot be carried out; see its Ready condition.
  - alert: KubeRebalancerMovesFailing
    expr: |-
      sum_over_time(sum by (policy) (
        last_over_time(kube_rebalancer_moves_total{
            outcome=~"BadLanding|NotScheduled|NotReady|WrongPod|NotPermitted|ApiError"}[15s])
          - last_over_time(kube_rebalancer_moves_total[1h] offset 15s) >= 0
        or last_over_time(kube_rebalancer_moves_total{
            outcome=~"BadLanding|NotScheduled|NotReady|WrongPod|NotPermitted|ApiError"}[15s])
          and on () max_over_time(kube_rebalancer_leader[1h] offset 15s) == 1
      )[1h:15s]) > 2
    labels: {severity: warning}
    annotations:
      summary: Several moves under policy {{ $labels.policy }} failed within an hour; see its status.lastRun.
  - alert: KubeRebalancerMispredicting
    expr: |-
      sum_over_time(sum by (policy) (
        last_over_time(kube_rebalancer_mispredictions_total[15s])
          - last_over_time(kube_rebalancer_mispredictions_total[1h] offset 15s) >= 0
        or last_over_time(kube_rebalancer_mispredictions_total[15s])
          and on () max_over_time(kube_rebalancer_leader[1h] offset 15s) == 1
      )[1h:15s]) > 2
    labels: {severity: info}
    annotations:
      summary: The scheduler keeps placing pods elsewhere than policy {{ $labels.policy }} predicts.
  - alert: KubeRebalancerGuardGaveUp
    expr: |-
      sum_over_time(sum(
        last_over_time(kube_rebalancer_guard_answers_total{decision=~"Expired|SurgeFailed"}[15s])
          - last_over_time(kube_rebalancer_guard_answers_total[1h] offset 15s) >= 0
        or last_over_time(kube_rebalancer_guard_answers_total{decision=~"Expired|SurgeFailed"}[15s])
          and on () max_over_time(kube_rebalancer_leader[1h] offset 15s) == 1
      )[1h:15s]) > 0
    labels: {severity: warning}
    annotations:
      summary: A pod was let go before its replacement served; see the Events with the reason EvictionReleased.
  - alert: KubeRebalancerMoveStuck
    expr: max(kube_rebalancer_oldest_move_in_flight_seconds) >= 1800
    labels: {severity: warning}
    annotations:
      summary: A move has been in flight for 30 minutes or more.
  - alert: KubeRebalancerRunOverdue
    expr: |-
      time() - ((
        max by (policy) (kube_rebalancer_due_since_timestamp_seconds)
        or max by (policy) (last_over_time(kube_rebalancer_due_since_timestamp_seconds[10m]))
          and on (policy) kube_rebalancer_last_success_timestamp_seconds
        or max by (policy) (last_over_time(kube_rebalancer_due_since_timestamp_seconds[10m]))
          unless on () kube_rebalancer_leader == 1
      ) > 0) >= 8 * 86400
    labels: {severity: info}
    annotations:
      summary: A run of policy {{ $labels.policy }} has been due for over a week; see its Progressing condition.
  - alert: KubeRebalancerImbalanceBlocked
    expr: |-
      max by (policy, pool) (kube_rebalancer_imbalance_points - kube_rebalancer_fixable_imbalance_points)
        >= on (policy) group_left 3 * max by (policy) (kube_rebalancer_tolerance_points)
      or max by (policy, pool) (
          last_over_time(kube_rebalancer_imbalance_points[10m])
          - last_over_time(kube_rebalancer_fixable_imbalance_points[10m]))
        >= on (policy) group_left 3 * max by (policy) (last_over_time(kube_rebalancer_tolerance_points[10m]))
        unless on (policy) kube_rebalancer_tolerance_points
        and on (policy) (
          kube_rebalancer_last_success_timestamp_seconds
          or last_over_time(kube_rebalancer_tolerance_points[10m]) unless on () kube_rebalancer_leader == 1)
    for: 6h
    labels: {severity: info}
    annotations:
      summary: Pool {{ $labels.pool }} is far out of balance, and no move would help; see status.plan.advice and skipped.
