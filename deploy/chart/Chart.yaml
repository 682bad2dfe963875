apiVersion: v2
name: kube-rebalancer
description: Rebalances a cluster after a drain, starting each replacement first.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.31.0-0"
