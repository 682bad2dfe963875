# Also moves the pods of Argo Rollouts, and of ReplicaSets that belong to nothing.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: more-owners
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  allow: [Rollouts, ReplicaSets]
