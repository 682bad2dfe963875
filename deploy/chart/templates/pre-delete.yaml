{{- /* To kubectl a hook is an ordinary Job, which would stop the new operator. Reused values may lack the key. */ -}}
{{- if and (dig "enabled" true (.Values.uninstallHook | default dict)) (not .Values.namespace.create) }}
# Stops the operator and undoes its moves while the service account still exists.
apiVersion: batch/v1
kind: Job
metadata:
  name: kube-rebalancer-recover
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels: {{- include "kube-rebalancer.labels" . | nindent 8 }}
    spec:
      {{- include "kube-rebalancer.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
      - name: recover
        {{- include "kube-rebalancer.container" . | nindent 8 }}
        args:
        - recover
        - --stop-operator={{ .Release.Namespace }}/kube-rebalancer
        {{- if ne (include "kube-rebalancer.stateNamespace" .) "kube-system" }}
        - --state-namespace={{ .Values.stateNamespace }}
        {{- end }}
{{- end }}
