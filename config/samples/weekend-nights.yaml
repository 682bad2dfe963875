# Balances each node pool by itself, two pods at a time, on Friday and Saturday nights.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: weekend-nights
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
  strategy: Surge
  balance:
    poolBy: [node.kubernetes.io/instance-type]
  trigger:
    interval: 24h
    windows:
    - {days: [Fri, Sat], start: "22:00", end: "06:00", timeZone: Europe/Berlin}
  limits:
    maxConcurrent: 2
