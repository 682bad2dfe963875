{{- if include "kube-rebalancer.webhooks" . }}
{{- $certManager := or .Values.steering.certManager (.Values.guard).certManager }}
{{- $name := "kube-rebalancer-webhook" }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $tls := dict }}
{{- if $certManager }}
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
{{- $hooks := list }}
{{- if eq (include "kube-rebalancer.steering" .) "webhook" }}
{{- $hooks = append $hooks (dict "kind" "Mutating" "name" "steer" "resource" "pods") }}
{{- end }}
{{- if include "kube-rebalancer.guard" . }}
{{- $hooks = append $hooks (dict "kind" "Validating" "name" "evict" "resource" "pods/eviction") }}
{{- end }}
{{- range $hook := $hooks }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $hook.kind }}WebhookConfiguration
metadata:
  name: kube-rebalancer
  labels: {{- include "kube-rebalancer.labels" $ | nindent 4 }}
  annotations:
    # Otherwise AKS adds to the namespaceSelector, and the next server-side apply conflicts.
    admissions.enforcer/disabled: "true"
    {{- if $certManager }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}
    {{- end }}
webhooks:
- name: {{ $hook.name }}.kube-rebalancer.io
  admissionReviewVersions: [v1]
  sideEffects: NoneOnDryRun
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service: {name: {{ $name }}, namespace: {{ $.Release.Namespace }}, path: /{{ $hook.name }}}
    {{- with get $tls "ca.crt" }}
    caBundle: {{ . }}
    {{- end }}
  rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [{{ $hook.resource }}], operations: [CREATE]}
  namespaceSelector:
    matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ $.Release.Namespace }}]}
  {{- if eq $hook.name "steer" }}
  objectSelector:
    matchExpressions:
    - {key: pod-template-hash, operator: Exists}
  {{- else if or $.Values.guard.exemptUsers $.Values.guard.exemptGroups }}
  {{- $users := $.Values.guard.exemptUsers | default list | toJson }}
  {{- $groups := $.Values.guard.exemptGroups | default list | toJson }}
  matchConditions:
  - name: not-exempt
    expression: {{ printf "!(request.userInfo.username in %s) && !(has(request.userInfo.groups) && request.userInfo.groups.exists(each, each in %s))" $users $groups | toJson }}
  {{- end }}
{{- end }}
{{- end }}
