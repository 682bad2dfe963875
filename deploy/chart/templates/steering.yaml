{{- if eq (include "kube-rebalancer.steering" .) "webhook" }}
{{- $name := "kube-rebalancer-webhook" }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $tls := dict }}
{{- if .Values.steering.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $host }}]
  issuerRef: {name: {{ $name }}}
{{- else }}
{{- $tls = (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $tls }}
{{- $authority := genCA $name 3650 }}
{{- $issued := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
data: {{- toYaml $tls | nindent 2 }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "kube-rebalancer.selector" . | nindent 4 }}
    kube-rebalancer.io/leader: "true"
  ports:
  - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kube-rebalancer
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
  {{- if .Values.steering.certManager }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}
  {{- end }}
webhooks:
- name: steer.kube-rebalancer.io
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /steer}
    {{- with get $tls "ca.crt" }}
    caBundle: {{ . }}
    {{- end }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace }}]}
  objectSelector:
    matchExpressions:
    - {key: pod-template-hash, operator: Exists}
{{- end }}
