apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-rebalancer
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-rebalancer
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
rules:
# Reading, to plan and to follow a run.
- {apiGroups: [""], resources: [nodes, namespaces], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [replicasets], verbs: [get, list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [""], resources: [services, limitranges, resourcequotas], verbs: [list]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list]}
- {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, volumeattachments], verbs: [list]}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
- {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list]}
- {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list]}
- {apiGroups: [argoproj.io], resources: [rollouts], verbs: [get, list, watch]}
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
- {apiGroups: [kube-rebalancer.io], resources: [rebalancepolicies], verbs: [get, list, watch]}
# Moving.
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [patch]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch]}
{{- if .Values.steering.enabled }}
# No such object exists. The admission policy asks for this before it lets a node be nominated.
- {apiGroups: [kube-rebalancer.io], resources: [nominations], verbs: [create]}
{{- end }}
{{- if eq (include "kube-rebalancer.steering" .) "direct" }}
- {apiGroups: [""], resources: [pods], verbs: [create]}
{{- end }}
{{- if .Values.rbac.ownerReferencesEnforcement }}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [apps], resources: [replicasets/finalizers], verbs: [update]}
{{- end }}
# Our own two objects, wherever they are: to make sure of a single Lease, and to follow a change of stateNamespace.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-rebalancer], verbs: [get, list, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kube-rebalancer-cooldowns], verbs: [get, update]}
# Reporting.
- {apiGroups: [kube-rebalancer.io], resources: [rebalancepolicies/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-rebalancer
  namespace: {{ include "kube-rebalancer.stateNamespace" $ | quote }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-rebalancer], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kube-rebalancer-cooldowns], verbs: [get, update]}
{{- range $kind := list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: kube-rebalancer
  {{- if eq $kind "Role" }}
  namespace: {{ include "kube-rebalancer.stateNamespace" $ | quote }}
  {{- end }}
  labels: {{- include "kube-rebalancer.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: kube-rebalancer}
subjects:
- {kind: ServiceAccount, name: kube-rebalancer, namespace: {{ $.Release.Namespace }}}
{{- end }}
