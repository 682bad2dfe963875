# Moves the fewest pods that let a Pending pod start, pods that hold a GPU included.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: make-room
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  makeRoom: true
  allow: [Devices]
