# Evens out both requests and what the metrics API reports.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: usage
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  balance:
    load: Both
