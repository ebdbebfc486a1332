{{- $klusterlet := lookup "operator.open-cluster-management.io/v1" "Klusterlet" "" "klusterlet" }}
{{- $policy := .Files.Get "files/operator-policy.yaml" | fromYaml }}
{{- $_ := set $policy.metadata "namespace" $klusterlet.spec.clusterName }}
{{- $_ := set $policy.spec "versions" .Values.policyVersions }}
{{- toYaml $policy }}
