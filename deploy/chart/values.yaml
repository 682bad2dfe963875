image:
  # No image is published. Build the Dockerfile, push it to your registry, and name it here.
  repository: kube-rebalancer
  tag: ""  # The chart's appVersion, if empty.
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One leads, and the other stands by to undo its moves should its node be drained.
replicas: 2
logFormat: text  # text or json
resources:
  requests: {cpu: 50m, memory: 192Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podAnnotations: {}
podLabels: {}

namespace:
  # Renders the Namespace itself, for `helm template`. With `helm install`, use --create-namespace.
  create: false

uninstallHook:
  # A pre-delete Job that stops the operator and undoes its moves. Never rendered with namespace.create.
  enabled: true

# Where the Lease and the cooldowns are kept. It must exist. On GKE Autopilot, name the release's namespace.
stateNamespace: kube-system

rbac:
  # Set this on OpenShift, or wherever OwnerReferencesPermissionEnforcement is on. Surge needs it there.
  ownerReferencesEnforcement: false

admissionPolicy:
  # Confines the service account's writes to the few fields that moves use.
  enabled: true

defaultPolicy:
  enabled: false
  name: default
  dryRun: true
  spec: {}

steering:
  enabled: false
  # webhook: a mutating webhook gates the replacement. direct: the operator creates it, and so may create pods.
  method: webhook
  # For direct: where the admission policy lets no pod be created. Those pods move without steering.
  excludedNamespaces: [kube-system]
  # Has cert-manager issue and renew the webhook's certificate. Otherwise Helm makes one for ten years.
  certManager: false

guard:
  # Installs the webhook on evictions. It acts for each policy that has Eviction in evacuate.when.
  enabled: false
  # As steering.certManager. The two webhooks share one certificate.
  certManager: false
  # Drainers whose evictions are never held, such as those that do not retry a 429.
  exemptUsers: []
  exemptGroups: []

# Where the API server calls the webhooks. A private GKE cluster lets it reach only 443 and 10250.
webhookPort: 9443

prometheus:
  # For a policy's usage.prometheus: a Secret in this namespace, whose key `token` is sent as a bearer token.
  tokenSecret: ""
  # A Secret in this namespace, whose key `ca.crt` holds the authority of that server.
  caSecret: ""

monitoring:
  serviceMonitor: false
  prometheusRule: false
  # A ConfigMap that Grafana's sidecar picks up.
  dashboard: false
  # For all three, such as the label by which your Prometheus selects them.
  labels: {}
