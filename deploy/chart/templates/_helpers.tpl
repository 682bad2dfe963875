{{/* Names are fixed: a cluster has one Lease, and so one installation. */}}

{{- define "kube-rebalancer.labels" -}}
app.kubernetes.io/name: kube-rebalancer
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "kube-rebalancer.selector" -}}
app.kubernetes.io/name: kube-rebalancer
app.kubernetes.io/component: operator
{{- end }}

{{- define "kube-rebalancer.pod" -}}
serviceAccountName: kube-rebalancer
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $.Values $key }}
{{ toYaml (dict $key .) }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kube-rebalancer.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{/* "webhook", "direct", or nothing. Values reused from an older chart have no method. */}}
{{- define "kube-rebalancer.steering" -}}
{{- if .Values.steering.enabled }}{{ .Values.steering.method | default "webhook" }}{{ end }}
{{- end }}

{{/* "true" or nothing. Values reused from an older chart have no guard. */}}
{{- define "kube-rebalancer.guard" -}}
{{- if (.Values.guard).enabled }}true{{ end }}
{{- end }}

{{/* Values reused from an older chart have none. */}}
{{- define "kube-rebalancer.stateNamespace" -}}
{{ .Values.stateNamespace | default "kube-system" }}
{{- end }}

{{- define "kube-rebalancer.webhooks" -}}
{{- if or (include "kube-rebalancer.guard" .) (eq (include "kube-rebalancer.steering" .) "webhook") }}true{{ end }}
{{- end }}

{{/* CEL: two maps are equal but for the listed keys. */}}
{{- define "kube-rebalancer.sameExcept" -}}
{{- $new := printf "dyn(object.%s)" .path }}{{ $old := printf "dyn(oldObject.%s)" .path }}{{ $keys := toJson .keys -}}
[[{{ $new }}, {{ $old }}], [{{ $old }}, {{ $new }}]].all(pair,
  pair[0].all(key, key in {{ $keys }} || (key in pair[1] && pair[0][key] == pair[1][key])))
{{- end }}
