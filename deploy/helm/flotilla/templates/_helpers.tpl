{{/* Short enough for every suffix, and for the labels that Kubernetes derives. */}}
{{- define "flotilla.name" -}}
{{- $name := contains "flotilla" .Release.Name | ternary .Release.Name (printf "%s-flotilla" .Release.Name) -}}
{{- if or (gt (len $name) 45) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) -}}
{{- fail (printf "%s cannot name a service: choose a release name of up to 36 letters, digits and dashes, with a letter first" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Each pod has a name in it. */}}
{{- define "flotilla.domain" -}}
{{ include "flotilla.name" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "flotilla.founders" -}}
{{- range $index := until (int .Values.founders) -}}
{{- $pod := printf "%s-%d" (include "flotilla.name" $) $index -}}
{{ if $index }},{{ end }}{{ $pod }}={{ $pod }}.{{ include "flotilla.domain" $ }}:7401
{{- end -}}
{{- end -}}

{{/* Not the service: that has no address while no pod is ready, when a command is needed most. */}}
{{- define "flotilla.endpoints" -}}
{{- range $index := until (int .Values.founders) -}}
{{ if $index }},{{ end }}{{ include "flotilla.name" $ }}-{{ $index }}.{{ include "flotilla.domain" $ }}:7400
{{- end -}}
{{- end -}}

{{- define "flotilla.secret" -}}
{{ .Values.existingSecret | default (include "flotilla.name" .) }}
{{- end -}}

{{- define "flotilla.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "flotilla.name" .)) }}
{{- end -}}

{{- define "flotilla.identity" -}}
app.kubernetes.io/name: flotilla
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "flotilla.nodeLabels" -}}
{{ include "flotilla.identity" . }}
app.kubernetes.io/component: node
{{- end -}}

{{- define "flotilla.labels" -}}
{{ include "flotilla.identity" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* What every pod has. */}}
{{- define "flotilla.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* What every container has. */}}
{{- define "flotilla.container" -}}
image: "{{ required "image.repository is required: push the image of deploy/Containerfile, and name it" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* Lets the command line reach the cluster. */}}
{{- define "flotilla.clientEnvironment" -}}
- name: FLOTILLA_ENDPOINTS
  value: {{ include "flotilla.endpoints" . }}
- name: FLOTILLA_TLS_CA
  value: /etc/flotilla/credentials/ca.crt
{{- end -}}

{{- define "flotilla.adminEnvironment" -}}
- name: FLOTILLA_USER
  value: admin
- name: FLOTILLA_PASSWORD_FILE
  value: /etc/flotilla/credentials/admin-password
{{- end -}}
