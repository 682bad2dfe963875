# In place of a script that scales Deployments down and up again.
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: scale-cycle
  annotations:
    kube-rebalancer.io/dry-run: "true"
spec:
  strategy: ScaleCycle
