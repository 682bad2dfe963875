{{- with .Values.defaultPolicy }}
{{- if .enabled }}
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata:
  name: {{ .name | quote }}
  labels: {{- include "kube-rebalancer.labels" $ | nindent 4 }}
  annotations:
    kube-rebalancer.io/dry-run: {{ .dryRun | quote }}
spec: {{- toYaml .spec | nindent 2 }}
{{- end }}
{{- end }}
