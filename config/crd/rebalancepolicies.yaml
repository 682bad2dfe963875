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
