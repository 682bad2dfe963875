# An empty spec is a good policy. Remove the annotation once the preview in status.plan looks right.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: default
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec: {}
