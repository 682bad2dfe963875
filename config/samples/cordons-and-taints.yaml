# Empties cordoned nodes, and moves pods off taints that they do not tolerate.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: cordons-and-taints
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  evacuate:
    when: [Cordon, Taint]
