{{- /* helm.pem is what Helm 4.2.0 made of this. */ -}}
{{- $root := genCA "root é" 3650 }}
{{- $root.Cert }}
{{- (genSignedCert "*.example.com" (list "192.0.2.1" "::1" "::ffff:192.0.2.2") (list "a.example.com" "b") 30 $root).Cert }}
{{- $ecdsa := genPrivateKey "ecdsa" }}
{{- (genSignedCertWithKey "root é" nil nil 1 $root $ecdsa).Cert }}
{{- $elliptic := genCAWithKey "Elliptic (P-256)" 36500 $ecdsa }}
{{- $elliptic.Cert }}
{{- $ed25519 := genPrivateKey "ed25519" }}
{{- (genSignedCertWithKey "" nil (list "nameless") 1 $elliptic $ed25519).Cert }}
{{- (genSelfSignedCertWithKey "self_signed" list list -1 $ed25519).Cert -}}
