{{- $live := lookup "v1" "Secret" .Release.Namespace "keys" }}
{{- $absent := lookup "v1" "ConfigMap" .Release.Namespace "release" }}
{{- $password := randAlphaNum 20 }}
{{- $ca := genCA "shop-ca" 36500 }}
{{- $server := genPrivateKey "ecdsa" | genSignedCertWithKey "shop" nil (list "shop.example") 36500 $ca }}
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: team-a}
data:
  kept: {{ dig "data" "kept" (randAlphaNum 20 | b64enc) $live }}
  password: {{ $password | b64enc }}
  users: {{ htpasswd "admin" $password | b64enc }}
  sealed: {{ encryptAES $password "text" | b64enc }}
  digest: {{ uuidv4 | sha256sum | b64enc }}
  {{- range list "a" "b" }}
  {{ . }}: {{ include "mixed" (dict "for" .) | b64enc }}
  {{- end }}
  ca.crt: {{ $ca.Cert | b64enc }}
  tls.crt: {{ $server.Cert | b64enc }}
  tls.key: {{ $server.Key | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: release, namespace: team-a}
data:
  revision: {{ .Release.Revision | quote }}
  time: {{ now | date "2006-01-02 15:04:05" | quote }}
  found: {{ not (empty $absent) | quote }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate-{{ randAlpha 8 | lower }}, namespace: team-a}
{{- define "mixed" }}{{ print (randInt 100000 999999) "abcdefgh" | shuffle }}{{ end }}
