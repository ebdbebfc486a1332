# Whoever may patch any field of an Application can deploy anything. This policy lets the broker do only two things: ask
# for a refresh, and start the sync that an automated Application would make anyway.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: argocd-templating-broker
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [argoproj.io]
        apiVersions: ["*"]
        resources: [applications]
        operations: [UPDATE]
  matchConditions:
    # The account matches in any namespace, so that one policy covers every Argo CD of the cluster.
    - name: by-the-broker
      expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:argocd-repo-server$')
  variables:
    - {name: new, expression: dyn(object)}
    - {name: old, expression: dyn(oldObject)}
    - {name: newAnnotations, expression: "variables.new.metadata.?annotations.orValue({})"}
    - {name: oldAnnotations, expression: "variables.old.metadata.?annotations.orValue({})"}
    - {name: newStatus, expression: "variables.new.?status.orValue({})"}
    - {name: oldStatus, expression: "variables.old.?status.orValue({})"}
    - {name: keepsOperation, expression: "variables.new.?operation == variables.old.?operation"}
    - {name: sync, expression: "variables.new.?operation.?sync.orValue({})"}
    - {name: policy, expression: "variables.old.spec.?syncPolicy.orValue({})"}
  validations:
    - message: the broker may change only the refresh annotations and the operation of an Application
      reason: Forbidden
      expression: >-
        [variables.new, variables.old].all(side, side.all(field,
          field in ['metadata', 'operation', 'status'] || variables.new[?field] == variables.old[?field])) &&
        [variables.new.metadata, variables.old.metadata].all(side, side.all(field,
          field in ['annotations', 'generation', 'managedFields', 'resourceVersion'] ||
          variables.new.metadata[?field] == variables.old.metadata[?field])) &&
        [variables.newAnnotations, variables.oldAnnotations].all(side, side.all(key,
          key in ['argocd.argoproj.io/refresh', 'argocd.argoproj.io/refresh-timestamp'] ||
          variables.newAnnotations[?key] == variables.oldAnnotations[?key]))
    # The broker clears the last operation's state, or Argo CD would take its results for those of the new one.
    - message: the broker may change no status, but to clear the last operation's state as it starts a sync
      reason: Forbidden
      expression: >-
        [variables.newStatus, variables.oldStatus].all(side, side.all(field,
          variables.newStatus[?field] == variables.oldStatus[?field] ||
          field == 'operationState' && !(field in variables.newStatus) && !variables.keepsOperation))
    - message: "the broker may sync only an idle, automated Application annotated argocd-templating.io/on-change: sync"
      reason: Forbidden
      expression: >-
        variables.keepsOperation || (
          !has(variables.old.operation) &&
          variables.oldAnnotations[?'argocd-templating.io/on-change'].orValue('') == 'sync' &&
          has(variables.policy.automated) && variables.policy.automated.?enabled.orValue(true))
    # An operation can carry its own manifests, source and revision.
    - message: the broker may sync only the compared revision, with the Application's own sources, prune and options
      reason: Forbidden
      expression: >-
        variables.keepsOperation || variables.sync.all(field,
          field in ['revision', 'revisions'] ? variables.sync[?field] == variables.old.?status.?sync[?field] :
          field in ['source', 'sources'] ? variables.sync[?field] == variables.old.spec[?field] :
          field == 'syncOptions' ? variables.sync.syncOptions == variables.policy.?syncOptions.orValue([]) :
          field == 'prune' && (!variables.sync.prune || variables.policy.?automated.?prune.orValue(false)))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: argocd-templating-broker
spec:
  policyName: argocd-templating-broker
  validationActions: [Deny]
