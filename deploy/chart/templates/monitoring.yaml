{{- define "kube-rebalancer.monitoringMetadata" -}}
name: kube-rebalancer
namespace: {{ .Release.Namespace }}
labels:
  {{- include "kube-rebalancer.labels" . | nindent 2 }}
  {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: kube-rebalancer-metrics
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.selector" . | nindent 4 }}
spec:
  clusterIP: None
  # A replica that has lost access is not ready, and its metrics say why.
  publishNotReadyAddresses: true
  selector: {{- include "kube-rebalancer.selector" . | nindent 4 }}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "kube-rebalancer.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "kube-rebalancer.selector" . | nindent 6 }}
  endpoints:
  - port: metrics
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "kube-rebalancer.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kube-rebalancer.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data: {{- (.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
