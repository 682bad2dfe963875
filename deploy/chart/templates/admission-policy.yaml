{{- if .Values.admissionPolicy.enabled }}
{{- $move := "kube-rebalancer.io/move" -}}
# RBAC can only grant `patch` on whole objects. This narrows it to the fields that moves use.
# A pod's mark is an annotation. The label is for gated pods, Deployments, and the moves of an earlier release.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-rebalancer
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE, DELETE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [UPDATE]}
  matchConditions:
  - name: our-service-account
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:kube-rebalancer"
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
      {{- include "kube-rebalancer.sameExcept" (dict "path" "spec" "keys" (list "schedulingGates" "replicas")) | nindent 6 }}
    message: kube-rebalancer may change nothing in a spec but its own scheduling gate and the replica count
  - expression: |-
      variables.deleting ||
      dyn(oldObject.spec).?schedulingGates.orValue([]).all(gate,
        gate.name == "kube-rebalancer.io/steering" || gate in dyn(object.spec).?schedulingGates.orValue([]))
    message: kube-rebalancer may remove no scheduling gate but its own
  - expression: |-
      variables.pod || (request.namespace == "{{ .Release.Namespace }}" && request.name == "kube-rebalancer") ||
      dyn(object.spec).replicas == dyn(oldObject.spec).replicas ||
      (dyn(object.spec).replicas > 0 && dyn(object.spec).replicas - dyn(oldObject.spec).replicas in [-1, 1])
    message: kube-rebalancer may scale a Deployment only by one, and never to zero
  - expression: |-
      variables.deleting ||
      {{- include "kube-rebalancer.sameExcept" (dict "path" "metadata.?labels.orValue({})" "keys" (list $move "kube-rebalancer.io/restore" "kube-rebalancer.io/leader")) | nindent 6 }}
    message: kube-rebalancer may change no label but its own
  - expression: |-
      variables.deleting ||
      {{- include "kube-rebalancer.sameExcept" (dict "path" "metadata.?annotations.orValue({})" "keys" (list $move "kube-rebalancer.io/move-record" "controller.kubernetes.io/pod-deletion-cost")) | nindent 6 }}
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
            "{{ $move }}" in pod.metadata.?annotations.orValue({}) || "{{ $move }}" in pod.metadata.?labels.orValue({})))))
    message: kube-rebalancer may only pass a marked pod between a ReplicaSet and a Deployment or Rollout
  - expression: |-
      variables.deleting || !variables.pod ||
      {{- include "kube-rebalancer.sameExcept" (dict "path" "status" "keys" (list "conditions" "nominatedNodeName")) | nindent 6 }}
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
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  policyName: kube-rebalancer
  validationActions: [Deny]
{{- end }}
