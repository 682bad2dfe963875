# Evens out each pod's 90th percentile of the last six hours.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: prometheus
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  balance:
    load: Usage
  usage:
    prometheus:
      url: http://prometheus.monitoring:9090
      window: 6h
      quantile: 0.9
