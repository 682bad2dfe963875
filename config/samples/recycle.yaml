# Replaces pods after 30 days, and those that keep restarting while a sibling is well.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: recycle
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  recycle:
    maxPodAge: 720h
    maxRestarts: 20
