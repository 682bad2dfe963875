# Empties whole nodes for an autoscaler to remove. It needs steering, or a scheduler that packs.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: pack
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  balance:
    mode: Pack
    packPoints: 85
