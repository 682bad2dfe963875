# Rendered from deploy/chart by `make manifests`. Change the chart, not this file.
# Generated from kube_rebalancer.model by `make manifests`. Change the model, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rebalancepolicies.kube-rebalancer.io
spec:
  group: kube-rebalancer.io
  scope: Cluster
  names:
    kind: RebalancePolicy
    listKind: RebalancePolicyList
    plural: rebalancepolicies
    singular: rebalancepolicy
    shortNames:
    - rbp
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Imbalance
      type: number
      jsonPath: .status.imbalance
    - name: Balance
      type: string
      jsonPath: .status.conditions[?(@.type=="Balanced")].reason
    - name: Progress
      type: string
      jsonPath: .status.conditions[?(@.type=="Progressing")].reason
    - name: Planned
      type: integer
      jsonPath: .status.plan.moveCount
    - name: Moved
      type: integer
      jsonPath: .status.lastRun.counts.moved
    - name: Last Run
      type: date
      jsonPath: .status.lastRun.endTime
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: After
      type: number
      jsonPath: .status.plan.imbalance.after
    - name: Advice
      type: string
      jsonPath: .status.plan.advice[0].summary
    - name: Confirmed
      type: date
      priority: 1
      jsonPath: .status.confirmedAt
    - name: Plan
      type: string
      priority: 1
      jsonPath: .status.plan.id
    - name: Verdict
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.type=="Balanced")].message
    schema:
      openAPIV3Schema:
        description: Says which nodes to keep in balance, when, and what may be moved to do it.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: An empty spec is a good policy.
            type: object
            properties:
              suspend:
                description: Starts no more moves. Those in flight finish.
                type: boolean
                default: false
              nodeSelector:
                description: The nodes to balance. All, if empty.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                        values:
                          type: array
                          items:
                            type: string
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    maxItems: 256
              namespaceSelector:
                description: The namespaces whose pods may move. The others still count as load.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                        values:
                          type: array
                          items:
                            type: string
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    maxItems: 256
              podSelector:
                description: The pods that may move. The others still count as load.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                          minLength: 1
                          maxLength: 317
                        operator:
                          type: string
                          enum:
                          - DoesNotExist
                          - Exists
                          - In
                          - NotIn
                        values:
                          type: array
                          items:
                            type: string
                      x-kubernetes-validations:
                      - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                        message: In and NotIn need values; Exists and DoesNotExist take none
                    maxItems: 256
              strategy:
                description: How a pod is replaced. Auto is Surge where that is safe, and otherwise Evict.
                type: string
                enum:
                - Auto
                - Surge
                - Evict
                - ScaleCycle
                default: Auto
              balance:
                description: What counts as balanced.
                type: object
                properties:
                  resources:
                    description: The resources that are balanced.
                    type: array
                    minItems: 1
                    maxItems: 16
                    items:
                      type: string
                      minLength: 1
                      maxLength: 317
                    default:
                    - cpu
                    - memory
                  mode:
                    description: Spread evens out the nodes. Pack empties whole nodes, so that an autoscaler can remove them. None balances nothing and owns no node or pod, for a policy that only takes
                      part in drains.
                    type: string
                    enum:
                    - Spread
                    - Pack
                    - None
                    default: Spread
                  packPoints:
                    description: In Pack, no node is filled above this percentage of allocatable.
                    type: integer
                    minimum: 1
                    maximum: 100
                    default: 85
                  load:
                    description: What a node's load is measured by. Whether a pod fits always goes by requests.
                    type: string
                    enum:
                    - Requests
                    - Usage
                    - Both
                    default: Requests
                  tolerancePoints:
                    description: The gap between two nodes, in percent of allocatable, that is left alone.
                    type: integer
                    minimum: 1
                    maximum: 100
                    default: 10
                  poolBy:
                    description: Node label keys. Nodes that differ in one are balanced separately.
                    type: array
                    maxItems: 16
                    items:
                      type: string
                      minLength: 1
                      maxLength: 317
                  spreadReplicas:
                    description: Also separate replicas that share a node or zone needlessly.
                    type: boolean
                    default: true
                  repairRules:
                    description: Also move pods that break their affinity or spread rules.
                    type: boolean
                    default: true
                default: {}
              usage:
                description: Where usage is read, if balance.load needs it.
                type: object
                properties:
                  prometheus:
                    description: Without it, usage comes from the metrics API.
                    type: object
                    required:
                    - url
                    properties:
                      url:
                        description: Its address, without credentials.
                        type: string
                        maxLength: 2048
                        pattern: ^https?://[^/?#@ ]+(/[^?# ]*)?$
                      window:
                        description: How far back to look.
                        type: string
                        maxLength: 72
                        pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                        x-kubernetes-validations:
                        - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                          message: must be from 1s to 8760h
                        default: 1h
                      quantile:
                        description: Which of a pod's samples in the window counts as its usage.
                        type: number
                        minimum: 0
                        maximum: 1
                        default: 0.9
                      labels:
                        description: Labels that the series must have, where one store holds several clusters.
                        type: object
                        additionalProperties:
                          type: string
                        maxProperties: 16
                        x-kubernetes-validations:
                        - rule: self.all(name, name.matches('^[a-zA-Z_][a-zA-Z0-9_]*$'))
                          message: must be Prometheus label names
                      tenant:
                        description: Sent as X-Scope-OrgID, which Mimir needs.
                        type: string
                        maxLength: 150
                        pattern: ^[-A-Za-z0-9_.|]*$
                        default: ''
                      queries:
                        description: In place of the queries for cAdvisor's metrics.
                        type: object
                        properties:
                          cpu:
                            description: PromQL for each pod's cores at one instant, with the labels namespace and pod.
                            type: string
                            minLength: 1
                            maxLength: 4096
                          memory:
                            description: The same, in bytes.
                            type: string
                            minLength: 1
                            maxLength: 4096
              makeRoom:
                description: Also move pods so that a Pending pod fits.
                type: boolean
                default: false
              evacuate:
                description: When pods are taken off a node.
                type: object
                properties:
                  when:
                    description: Eviction guards others' drains, Cordon empties cordoned nodes, Taint moves pods off new taints.
                    type: array
                    items:
                      type: string
                      enum:
                      - Eviction
                      - Cordon
                      - Taint
                  maxDelay:
                    description: The longest that the guard holds back the evictions from one node.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8760h')
                      message: must be at most 8760h
                    default: 4m
                  nodeAutoscaler:
                    description: Whether something adds a node for a Pending pod. Auto looks for Karpenter and cluster-autoscaler.
                    type: string
                    enum:
                    - Auto
                    - Present
                    - Absent
                    default: Auto
                default: {}
              recycle:
                description: When a pod is replaced for its age or its restarts.
                type: object
                properties:
                  maxPodAge:
                    description: Older pods are replaced.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                      message: must be from 1s to 8760h
                  maxRestarts:
                    description: A pod whose containers have restarted this often is replaced, if a sibling is well.
                    type: integer
                    minimum: 1
                    maximum: 1000000
              trigger:
                description: When a run starts.
                type: object
                properties:
                  events:
                    description: The node events that make a run due.
                    type: array
                    items:
                      type: string
                      enum:
                      - NodeAdded
                      - NodeReturned
                    default:
                    - NodeReturned
                    - NodeAdded
                  settle:
                    description: How long no node of a pool must have been under maintenance.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8760h')
                      message: must be at most 8760h
                    default: 5m
                  maxWait:
                    description: The longest that maintenance can delay a run that is due. An older cordon is not maintenance.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8760h')
                      message: must be at most 8760h
                    default: 2h
                  interval:
                    description: Also run this often. With usage, Pack or recycle, it is 10m unless it is set.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                      message: must be from 1s to 8760h
                  windows:
                    description: When moves may start. Always, if empty.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required:
                      - start
                      - end
                      properties:
                        start:
                          type: string
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                        end:
                          description: If it is not after the start, it is on the next day.
                          type: string
                          pattern: ^([01][0-9]|2[0-3]):[0-5][0-9]$
                        days:
                          description: The days on which it opens. Every day, if empty.
                          type: array
                          items:
                            type: string
                            enum:
                            - Fri
                            - Mon
                            - Sat
                            - Sun
                            - Thu
                            - Tue
                            - Wed
                        timeZone:
                          type: string
                          minLength: 1
                          maxLength: 64
                          x-kubernetes-validations:
                          - rule: self != 'Local' && !self.contains(':') && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0
                            message: must be a time zone such as Europe/Paris
                          default: UTC
                default: {}
              limits:
                description: How much a run may do.
                type: object
                properties:
                  maxMoves:
                    description: Moves in one run.
                    type: integer
                    minimum: 1
                    maximum: 100000
                    default: 500
                  maxConcurrent:
                    description: Moves in flight at once.
                    type: integer
                    minimum: 1
                    maximum: 100
                    default: 10
                  readyTimeout:
                    description: How long a replacement may take to be scheduled, and then to be Ready.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('8760h')
                      message: must be from 1s to 8760h
                    default: 10m
                  minOverlap:
                    description: In a Surge, how long both pods serve, for load balancers to catch up.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8760h')
                      message: must be at most 8760h
                    default: 10s
                  withdrawal:
                    description: How long an old pod is out of its Services before it is stopped. 0s turns that off.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8s')
                      message: must be at most 8s
                    default: 3s
                  cooldown:
                    description: Before a later run touches a workload again. Doubles on each failure.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8760h')
                      message: must be at most 8760h
                    default: 30m
                default: {}
              protect:
                description: Which pods are left alone.
                type: object
                properties:
                  minPodAge:
                    description: Younger pods wait.
                    type: string
                    maxLength: 72
                    pattern: ^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$
                    x-kubernetes-validations:
                    - rule: duration(self) <= duration('8760h')
                      message: must be at most 8760h
                    default: 1m
                  emptyDir:
                    description: Which emptyDir volumes keep their pod in place. Data is all that nobody has declared disposable.
                    type: string
                    enum:
                    - Data
                    - All
                    - None
                    default: Data
                  disposableVolumes:
                    description: The emptyDirs that may be lost, as VOLUME or NAMESPACE/WORKLOAD/VOLUME. Any part may have a *.
                    type: array
                    maxItems: 256
                    items:
                      type: string
                      minLength: 1
                      maxLength: 317
                  minReplicas:
                    description: The pods of workloads with fewer replicas stay.
                    type: integer
                    minimum: 1
                    maximum: 2147483647
                  belowPriority:
                    description: Only pods of a lower priority move.
                    type: integer
                    minimum: -2147483648
                    maximum: 2147483647
                  claims:
                    description: Pods with a PersistentVolumeClaim stay.
                    type: boolean
                    default: false
                  withoutBudget:
                    description: Pods that no PodDisruptionBudget selects stay.
                    type: boolean
                    default: false
                  localStorage:
                    description: Pods with an emptyDir or a hostPath volume stay, whoever has declared it disposable.
                    type: boolean
                    default: false
                default: {}
              allow:
                description: Protections to lift.
                type: array
                items:
                  type: string
                  enum:
                  - Downtime
                  - LocalStorage
                  - StatefulSets
                  - Devices
                  - SystemCritical
                  - ConsolidatedNodes
                  - Rollouts
                  - ReplicaSets
            default: {}
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'False'
                      - 'True'
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                    observedGeneration:
                      type: integer
                      format: int64
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              confirmedAt:
                description: Renewed each minute by the operator that leads. If it is old, so is the rest.
                type: string
                format: date-time
              imbalance:
                description: The worst pool's fullest minus emptiest node, in points, at the last plan.
                type: number
              dueSince:
                type: string
                format: date-time
              restUntil:
                description: After a run that stopped at a limit, when the next may start.
                type: string
                format: date-time
              lastHandledRun:
                description: The last value of the run annotation that was acted on.
                type: string
              lastHandledApproval:
                description: The value of the approve annotation, once it has been carried out or turned down.
                type: string
              plan:
                description: What a run would do now, as `plan -o json` prints it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lastRun:
                description: The last run, as `apply -o json` prints it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              history:
                description: The last ten runs in brief, newest first.
                type: array
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
              heldSince:
                description: For each node whose drain the guard is delaying, since when.
                type: object
                additionalProperties:
                  type: string
                  format: date-time
              drainPlan:
                description: In dry-run, what emptying the cordoned nodes would do, as `drain --dry-run -o json` prints it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              lastDrain:
                description: The operator's last part in a drain, as `drain -o json` prints it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
---
apiVersion: v1
kind: Namespace
metadata:
  name: kube-rebalancer
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-rebalancer
  namespace: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-rebalancer
      app.kubernetes.io/component: operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-rebalancer
  namespace: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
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
# Our own two objects, wherever they are: to make sure of a single Lease, and to follow a change of stateNamespace.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-rebalancer], verbs: [get, list, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kube-rebalancer-cooldowns], verbs: [get, update]}
# Reporting.
- {apiGroups: [kube-rebalancer.io], resources: [rebalancepolicies/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-rebalancer}
subjects:
- {kind: ServiceAccount, name: kube-rebalancer, namespace: kube-rebalancer}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-rebalancer
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-rebalancer], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kube-rebalancer-cooldowns], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-rebalancer
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-rebalancer}
subjects:
- {kind: ServiceAccount, name: kube-rebalancer, namespace: kube-rebalancer}
---
apiVersion: v1
kind: Service
metadata:
  name: kube-rebalancer-metrics
  namespace: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/component: operator
spec:
  clusterIP: None
  # A replica that has lost access is not ready, and its metrics say why.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/component: operator
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-rebalancer
  namespace: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-rebalancer
      app.kubernetes.io/component: operator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-rebalancer
        app.kubernetes.io/component: operator
      annotations:
        kube-rebalancer.io/skip: "true"
    spec:
      serviceAccountName: kube-rebalancer
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: kube-rebalancer
            app.kubernetes.io/component: operator
      containers:
      - name: operator
        image: "kube-rebalancer:0.2.0"
        imagePullPolicy: IfNotPresent
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 50m
            memory: 192Mi
        args:
        - operator
        - --health-addr=:8080
        - --log-format=text
        env:
        - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
        ports:
        - {name: metrics, containerPort: 8080}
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
---
# RBAC can only grant `patch` on whole objects. This narrows it to the fields that moves use.
# A pod's mark is an annotation. The label is for gated pods, Deployments, and the moves of an earlier release.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE, DELETE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}
  matchConditions:
  - name: our-service-account
    expression: request.userInfo.username == "system:serviceaccount:kube-rebalancer:kube-rebalancer"
  variables:
  - {name: deleting, expression: request.operation == "DELETE"}
  - {name: pod, expression: request.resource.resource == "pods"}
  - {name: before, expression: "dyn(oldObject.status).?conditions.orValue([])"}
  - {name: after, expression: "dyn(object.status).?conditions.orValue([])"}
  validations:
  - expression: "!variables.deleting"
    message: kube-rebalancer may evict pods, but not delete them
  - expression: |-
      variables.deleting ||
      [[dyn(object.spec), dyn(oldObject.spec)], [dyn(oldObject.spec), dyn(object.spec)]].all(pair,
        pair[0].all(key, key in ["schedulingGates","replicas"] || (key in pair[1] && pair[0][key] == pair[1][key])))
    message: kube-rebalancer may change nothing in a spec but its own scheduling gate and the replica count
  - expression: |-
      variables.deleting ||
      dyn(oldObject.spec).?schedulingGates.orValue([]).all(gate,
        gate.name == "kube-rebalancer.io/steering" || gate in dyn(object.spec).?schedulingGates.orValue([]))
    message: kube-rebalancer may remove no scheduling gate but its own
  - expression: |-
      variables.pod || (request.namespace == "kube-rebalancer" && request.name == "kube-rebalancer") ||
      dyn(object.spec).replicas == dyn(oldObject.spec).replicas ||
      (dyn(object.spec).replicas > 0 && dyn(object.spec).replicas - dyn(oldObject.spec).replicas in [-1, 1])
    message: kube-rebalancer may scale a Deployment only by one, and never to zero
  - expression: |-
      variables.deleting ||
      [[dyn(object.metadata.?labels.orValue({})), dyn(oldObject.metadata.?labels.orValue({}))], [dyn(oldObject.metadata.?labels.orValue({})), dyn(object.metadata.?labels.orValue({}))]].all(pair,
        pair[0].all(key, key in ["kube-rebalancer.io/move","kube-rebalancer.io/restore","kube-rebalancer.io/leader"] || (key in pair[1] && pair[0][key] == pair[1][key])))
    message: kube-rebalancer may change no label but its own
  - expression: |-
      variables.deleting ||
      [[dyn(object.metadata.?annotations.orValue({})), dyn(oldObject.metadata.?annotations.orValue({}))], [dyn(oldObject.metadata.?annotations.orValue({})), dyn(object.metadata.?annotations.orValue({}))]].all(pair,
        pair[0].all(key, key in ["kube-rebalancer.io/move","kube-rebalancer.io/move-record","controller.kubernetes.io/pod-deletion-cost"] || (key in pair[1] && pair[0][key] == pair[1][key])))
    message: kube-rebalancer may change no annotation but its mark, its record and the deletion cost
  - expression: |-
      variables.deleting ||
      object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([])
    message: kube-rebalancer may not change finalizers
  - expression: |-
      variables.deleting ||
      [[object.metadata.?ownerReferences.orValue([]), oldObject.metadata.?ownerReferences.orValue([])],
       [oldObject.metadata.?ownerReferences.orValue([]), object.metadata.?ownerReferences.orValue([])]].all(pair,
        pair[0].all(owner, owner in pair[1] || (variables.pod && owner.kind in ["ReplicaSet", "Deployment", "Rollout"] &&
          [object, oldObject].exists(pod,
            "kube-rebalancer.io/move" in pod.metadata.?annotations.orValue({}) || "kube-rebalancer.io/move" in pod.metadata.?labels.orValue({})))))
    message: kube-rebalancer may only pass a marked pod between a ReplicaSet and a Deployment or Rollout
  - expression: |-
      variables.deleting || !variables.pod ||
      [[dyn(object.status), dyn(oldObject.status)], [dyn(oldObject.status), dyn(object.status)]].all(pair,
        pair[0].all(key, key in ["conditions","nominatedNodeName"] || (key in pair[1] && pair[0][key] == pair[1][key])))
    message: kube-rebalancer may change nothing in a pod's status but its Ready condition and the nominated node
  - expression: |-
      variables.deleting ||
      dyn(object.status).?nominatedNodeName.orValue("") == dyn(oldObject.status).?nominatedNodeName.orValue("") ||
      authorizer.group("kube-rebalancer.io").resource("nominations").check("create").allowed()
    message: kube-rebalancer may nominate a node only with steering
  - expression: |-
      variables.deleting || !variables.pod || variables.before == variables.after ||
      (variables.before.filter(each, each.type != "Ready") == variables.after.filter(each, each.type != "Ready") &&
        size(variables.before) == size(variables.after) &&
        [[variables.before, variables.after], [variables.after, variables.before]].exists(pair,
          pair[0].exists(each, each.type == "Ready" && each.status == "True") &&
          pair[1].exists(each, each.type == "Ready" && each.status == "False" && each.?reason.orValue("") == "Withdrawn")))
    message: kube-rebalancer may only withdraw a Ready pod, and put back one that it has withdrawn
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-rebalancer
  labels:
    app.kubernetes.io/name: kube-rebalancer
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: kube-rebalancer
  validationActions: [Deny]
