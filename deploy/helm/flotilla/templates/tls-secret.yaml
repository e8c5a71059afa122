{{- if not .Values.tls.existingSecret }}
{{- $name := include "flotilla.tlsSecret" . }}
{{- $service := include "flotilla.name" . }}
{{- $qualified := printf "%s.%s" $service .Release.Namespace }}
{{- $domain := include "flotilla.domain" . }}
{{- $names := concat (list "localhost" $service $qualified (printf "%s.svc" $qualified) (printf "%s.svc.%s" $qualified .Values.clusterDomain) $domain (printf "*.%s" $domain)) .Values.tls.extraNames }}
{{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
{{- $data := $old.data | default dict }}
{{- if ne (dig "metadata" "annotations" "flotilla/names" "" $old) (join "," $names) }}
  {{- /* New names get a certificate from the same authority, so that clients go on trusting it. */}}
  {{- $authority := "" }}
  {{- if hasKey $data "ca.key" }}
    {{- $authority = buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- else }}
    {{- $authority = genCAWithKey "Flotilla authority" 3650 (genPrivateKey "ecdsa") }}
  {{- end }}
  {{- $addresses := list "127.0.0.1" }}
  {{- $hosts := list }}
  {{- range $names }}
    {{- if regexMatch "^[0-9.]+$|:" . }}
      {{- $addresses = append $addresses . }}
    {{- else }}
      {{- $hosts = append $hosts . }}
    {{- end }}
  {{- end }}
  {{- $issued := genSignedCertWithKey "Flotilla node" $addresses $hosts 3650 $authority (genPrivateKey "ecdsa") }}
  {{- $data = dict "ca.crt" (b64enc $authority.Cert) "ca.key" (b64enc $authority.Key) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    flotilla/names: {{ join "," $names | quote }}
type: kubernetes.io/tls
data: {{- toYaml $data | nindent 2 }}
{{- end }}
