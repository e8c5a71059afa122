# Apart from the StatefulSet, so that holding one pod restarts no other.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "flotilla.name" . }}-hold
  labels: {{- include "flotilla.labels" . | nindent 4 }}
{{- with .Values.hold }}
data:
  {{- range uniq . }}
  {{- if not (regexMatch (printf "^%s-[0-9]+$" (include "flotilla.name" $)) .) }}
  {{- fail (printf "hold: %s is no pod of this release, as %s-0 is" . (include "flotilla.name" $)) }}
  {{- end }}
  {{ . }}: held
  {{- end }}
{{- end }}
