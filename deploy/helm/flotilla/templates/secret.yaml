{{- if not .Values.existingSecret }}
{{- $name := include "flotilla.secret" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
  annotations:
    # The volumes outlast an uninstall, and are of no use without it.
    helm.sh/resource-policy: keep
data:
  {{- range list "secret" "admin-password" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 43 | b64enc) }}
  {{- end }}
{{- end }}
