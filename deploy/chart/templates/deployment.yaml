{{- $webhooks := include "kube-rebalancer.webhooks" . -}}
{{- $token := (.Values.prometheus).tokenSecret -}}
{{- $authority := (.Values.prometheus).caSecret -}}
{{- $port := .Values.webhookPort | default 9443 | int -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-rebalancer
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "kube-rebalancer.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "kube-rebalancer.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        kube-rebalancer.io/skip: "true"
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "kube-rebalancer.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "kube-rebalancer.selector" . | nindent 12 }}
      containers:
      - name: operator
        {{- include "kube-rebalancer.container" . | nindent 8 }}
        args:
        - operator
        - --health-addr=:8080
        - --log-format={{ .Values.logFormat }}
        {{- if ne (include "kube-rebalancer.stateNamespace" .) "kube-system" }}
        - --state-namespace={{ .Values.stateNamespace }}
        {{- end }}
        {{- if $webhooks }}
        - --webhook-addr=:{{ $port }}
        - --webhook-cert-dir=/etc/kube-rebalancer/tls
        {{- end }}
        {{- if eq (include "kube-rebalancer.steering" .) "direct" }}
        - --steering
        {{- else if and $webhooks (not .Values.steering.enabled) }}
        - --no-steering
        {{- end }}
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        {{- if $token }}
        - {name: KUBE_REBALANCER_PROMETHEUS_TOKEN_FILE, value: /etc/kube-rebalancer/prometheus/token}
        {{- end }}
        {{- if $authority }}
        - {name: KUBE_REBALANCER_PROMETHEUS_CA_FILE, value: /etc/kube-rebalancer/prometheus-ca/ca.crt}
        {{- end }}
        ports:
        - {name: metrics, containerPort: 8080}
        {{- if $webhooks }}
        - {name: webhook, containerPort: {{ $port }}}
        {{- end }}
        startupProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 2
          failureThreshold: 60
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
          # Ten minutes. A restart cures no outage or missing permission, and cuts short the undoing of moves.
          failureThreshold: 60
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          timeoutSeconds: 5
      {{- $secrets := dict }}
      {{- if $webhooks }}{{ $_ := set $secrets "tls" "kube-rebalancer-webhook" }}{{ end }}
      {{- if $token }}{{ $_ := set $secrets "prometheus" $token }}{{ end }}
      {{- if $authority }}{{ $_ := set $secrets "prometheus-ca" $authority }}{{ end }}
      {{- with $secrets }}
        volumeMounts:
        {{- range $volume, $_ := . }}
        - {name: {{ $volume }}, mountPath: /etc/kube-rebalancer/{{ $volume }}, readOnly: true}
        {{- end }}
      volumes:
      {{- range $volume, $secret := . }}
      - {name: {{ $volume }}, secret: {secretName: {{ $secret | quote }}}}
      {{- end }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-rebalancer
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kube-rebalancer.selector" . | nindent 6 }}
