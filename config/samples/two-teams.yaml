# Both act on the same nodes, each with its own pods and its own limits.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: shop
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  namespaceSelector:
    matchLabels: {team: shop}
  strategy: Surge
---
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: data
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  namespaceSelector:
    matchLabels: {team: data}
  allow: [StatefulSets]
