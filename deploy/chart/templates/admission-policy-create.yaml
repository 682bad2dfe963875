{{- if and .Values.admissionPolicy.enabled (eq (include "kube-rebalancer.steering" .) "direct") }}
{{- $excluded := list "kube-system" }}
{{- if hasKey .Values.steering "excludedNamespaces" }}{{ $excluded = .Values.steering.excludedNamespaces }}{{ end -}}
# CEL cannot read the ReplicaSet, so it cannot hold a pod to its template. It holds it to the form
# of a replacement, and away from the node itself. What this refuses moves without steering.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-rebalancer-create
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
  - name: our-service-account
    expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:kube-rebalancer"
  variables:
  - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  - {name: owners, expression: "object.metadata.?ownerReferences.orValue([])"}
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - expression: |-
      !(request.namespace in {{ append $excluded .Release.Namespace | toJson }})
    message: kube-rebalancer may create no pod in its own namespace or in steering.excludedNamespaces
  - expression: |-
      (object.metadata.?annotations[?"kube-rebalancer.io/move"].orValue("") == "v2.created" ||
        variables.labels[?"kube-rebalancer.io/move"].orValue("") == "created") &&
      "kube-rebalancer.io/move-record" in object.metadata.?annotations.orValue({})
    message: kube-rebalancer may create only pods that bear its mark and record
  # A replacement is compared with a dry run of the same pod that its ReplicaSet controls.
  - expression: |-
      size(variables.owners) == 1 && variables.owners.all(owner,
        owner.apiVersion == "apps/v1" && owner.?controller.orValue(false) &&
        object.metadata.?generateName.orValue("").endsWith("-" + variables.labels[?"pod-template-hash"].orValue("?") + "-") &&
        (owner.kind == "Deployment" &&
          (object.metadata.generateName.startsWith(owner.name + "-") || size(owner.name) > 240) ||
         owner.kind == "ReplicaSet" && request.?dryRun.orValue(false) &&
          object.metadata.generateName == owner.name + "-"))
    message: kube-rebalancer may create only pods that a Deployment controls, named as its ReplicaSet would
  - expression: |-
      object.spec.?nodeName.orValue("") == "" &&
      object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == "kube-rebalancer.io/steering")
    message: kube-rebalancer may create only gated pods, which the scheduler then places
  - expression: |-
      !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
      !object.spec.?hostIPC.orValue(false) && !object.spec.?volumes.orValue([]).exists(volume, has(volume.hostPath))
    message: kube-rebalancer may create no pod that shares its node's files, network or processes
  - expression: |-
      !object.spec.?securityContext.?windowsOptions.?hostProcess.orValue(false) &&
      variables.containers.all(container,
        !container.?securityContext.?privileged.orValue(false) &&
        !container.?securityContext.?windowsOptions.?hostProcess.orValue(false) &&
        container.?securityContext.?capabilities.?add.orValue([]).all(capability, capability in [
          "AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "NET_BIND_SERVICE",
          "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT", "NET_ADMIN", "NET_RAW"]))
    message: kube-rebalancer may create no privileged pod, and none with powerful capabilities
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-rebalancer-create
  labels: {{- include "kube-rebalancer.labels" . | nindent 4 }}
spec:
  policyName: kube-rebalancer-create
  validationActions: [Deny]
{{- end }}
