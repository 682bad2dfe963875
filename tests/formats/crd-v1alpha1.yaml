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
    shortNames: [rbp]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
    - {name: Imbalance, type: number, jsonPath: .status.imbalance}
    - {name: Balance, type: string, jsonPath: '.status.conditions[?(@.type=="Balanced")].reason'}
    - {name: Progress, type: string, jsonPath: '.status.conditions[?(@.type=="Progressing")].reason'}
    - {name: Planned, type: integer, jsonPath: .status.plan.moveCount}
    - {name: Moved, type: integer, jsonPath: .status.lastRun.counts.moved}
    - {name: Last Run, type: date, jsonPath: .status.lastRun.endTime}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        description: Says which nodes to keep in balance, when, and what may be moved to do it.
        type: object
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            description: An empty spec is a good policy.
            type: object
            default: {}
            properties:
              suspend:
                description: Starts no more moves. Those in flight finish.
                type: boolean
                default: false
              nodeSelector:
                description: The nodes to balance. All, if empty.
                type: object
                properties: &selector
                  matchLabels:
                    type: object
                    additionalProperties: {type: string}
                  matchExpressions:
                    type: array
                    maxItems: 256
                    items:
                      type: object
                      required: [key, operator]
                      properties:
                        key: {type: string, minLength: 1, maxLength: 317}
                        operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                        values:
                          type: array
                          items: {type: string}
                      x-kubernetes-validations:
                      - rule: "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)"
                        message: In and NotIn need values; Exists and DoesNotExist take none
              namespaceSelector:
                description: The namespaces whose pods may move. The others still count as load.
                type: object
                properties: *selector
              podSelector:
                description: The pods that may move. The others still count as load.
                type: object
                properties: *selector
              strategy:
                description: How a pod is replaced. Auto is Surge where that is safe, and otherwise Evict.
                type: string
                enum: [Auto, Surge, Evict, ScaleCycle]
                default: Auto
              balance:
                description: What counts as balanced.
                type: object
                default: {}
                properties:
                  resources:
                    description: The resources whose requests are balanced.
                    type: array
                    minItems: 1
                    maxItems: 16
                    items: &name {type: string, minLength: 1, maxLength: 317}
                    default: [cpu, memory]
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
                    items: *name
                  spreadReplicas:
                    description: Also separate replicas that share a node or zone needlessly.
                    type: boolean
                    default: true
                  repairRules:
                    description: Also move pods that break their affinity or spread rules.
                    type: boolean
                    default: true
              trigger:
                description: When a run starts.
                type: object
                default: {}
                properties:
                  events:
                    description: The node events that make a run due.
                    type: array
                    items: {type: string, enum: [NodeReturned, NodeAdded]}
                    default: [NodeReturned, NodeAdded]
                  settle:
                    description: How long no selected node must have been under maintenance.
                    type: string
                    maxLength: 72
                    pattern: &duration '^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$'
                    x-kubernetes-validations: &upToAYear
                    - {rule: "duration(self) <= duration('8760h')", message: must be at most 8760h}
                    default: 5m
                  maxWait:
                    description: The longest that maintenance can delay a run that is due.
                    type: string
                    maxLength: 72
                    pattern: *duration
                    x-kubernetes-validations: *upToAYear
                    default: 2h
                  interval:
                    description: Also run this often.
                    type: string
                    maxLength: 72
                    pattern: *duration
                    x-kubernetes-validations: &secondToAYear
                    - rule: "duration(self) >= duration('1s') && duration(self) <= duration('8760h')"
                      message: must be from 1s to 8760h
                  windows:
                    description: When moves may start. Always, if empty.
                    type: array
                    maxItems: 32
                    items:
                      type: object
                      required: [start, end]
                      properties:
                        days:
                          description: The days on which it opens. Every day, if empty.
                          type: array
                          items: {type: string, enum: [Mon, Tue, Wed, Thu, Fri, Sat, Sun]}
                        start: {type: string, pattern: &clock '^([01][0-9]|2[0-3]):[0-5][0-9]$'}
                        end:
                          description: If it is not after the start, it is on the next day.
                          type: string
                          pattern: *clock
                        timeZone:
                          type: string
                          minLength: 1
                          maxLength: 64
                          default: UTC
                          x-kubernetes-validations:
                          - rule: "self != 'Local' && !self.contains(':') && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0"
                            message: must be a time zone such as Europe/Paris
              limits:
                description: How much a run may do.
                type: object
                default: {}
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
                    pattern: *duration
                    x-kubernetes-validations: *secondToAYear
                    default: 10m
                  minOverlap:
                    description: In a Surge, how long both pods serve, for load balancers to catch up.
                    type: string
                    maxLength: 72
                    pattern: *duration
                    x-kubernetes-validations: *upToAYear
                    default: 10s
                  cooldown:
                    description: Before a later run touches a workload again. Doubles on each failure.
                    type: string
                    maxLength: 72
                    pattern: *duration
                    x-kubernetes-validations: *upToAYear
                    default: 30m
              protect:
                description: Which pods are left alone.
                type: object
                default: {}
                properties:
                  minPodAge:
                    description: Younger pods wait.
                    type: string
                    maxLength: 72
                    pattern: *duration
                    x-kubernetes-validations: *upToAYear
                    default: 1m
                  disposableVolumes:
                    description: Names of emptyDir volumes that may be lost.
                    type: array
                    maxItems: 256
                    items: *name
              allow:
                description: Protections to lift.
                type: array
                items:
                  type: string
                  enum: [Downtime, LocalStorage, StatefulSets, Devices, SystemCritical, ConsolidatedNodes]
          status:
            type: object
            properties:
              observedGeneration: {type: integer, format: int64}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type: {type: string}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string}
                    message: {type: string}
                    lastTransitionTime: {type: string, format: date-time}
                    observedGeneration: {type: integer, format: int64}
              imbalance:
                description: The worst pool's fullest minus emptiest node, in points, at the last plan.
                type: number
              dueSince: {type: string, format: date-time}
              lastHandledRun:
                description: The last value of the run annotation that was acted on.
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
