apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- install.yaml
images:
# Point newName at the registry that you pushed the image to.
- name: kube-rebalancer
  newName: kube-rebalancer
