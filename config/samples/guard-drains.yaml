# Starts replacements first, whoever drains, and balances nothing. It needs the chart's guard.enabled.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: guard-drains
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  balance:
    mode: None
  evacuate:
    when: [Eviction]
    maxDelay: 4m
