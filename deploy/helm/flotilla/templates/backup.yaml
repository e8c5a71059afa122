{{- if .Values.backup.enabled }}
{{- $name := printf "%s-backup" (include "flotilla.name" .) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      activeDeadlineSeconds: {{ int .Values.backup.deadlineSeconds }}
      template:
        metadata:
          labels:
            {{- include "flotilla.identity" . | nindent 12 }}
            app.kubernetes.io/component: backup
        spec:
          {{- include "flotilla.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: backup
              {{- include "flotilla.container" . | nindent 14 }}
              # Older backups go only once the new one has been read back.
              command:
                - sh
                - -ec
                - |
                  cd /backups
                  prefix={{ .Release.Namespace }}.{{ include "flotilla.name" . }}.
                  rm -f "$prefix"*.unverified*
                  file=$prefix`date -u +%Y%m%dT%H%M%SZ`.backup
                  flotilla backup "$file.unverified"
                  flotilla backup verify "$file.unverified"
                  mv "$file.unverified" "$file"
                  sync .
                  ls "$prefix"*.backup | head -n -{{ int .Values.backup.keep }} | xargs -r rm -v
              env:
                {{- include "flotilla.clientEnvironment" . | nindent 16 }}
                {{- if .Values.backup.tokenSecret }}
                - name: FLOTILLA_TOKEN_FILE
                  value: /etc/flotilla/credentials/token
                {{- else }}
                {{- include "flotilla.adminEnvironment" . | nindent 16 }}
                {{- end }}
              resources: {{- toYaml .Values.backup.resources | nindent 16 }}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: credentials, mountPath: /etc/flotilla/credentials, readOnly: true}
          volumes:
            - name: backups
              persistentVolumeClaim:
                claimName: {{ .Values.backup.existingClaim | default $name }}
            - name: credentials
              projected:
                defaultMode: 0440
                sources:
                  - secret:
                      {{- $key := .Values.backup.tokenSecret | empty | ternary "admin-password" "token" }}
                      name: {{ .Values.backup.tokenSecret | default (include "flotilla.secret" .) }}
                      items: [{key: {{ $key }}, path: {{ $key }}}]
                  - secret:
                      name: {{ include "flotilla.tlsSecret" . }}
                      items: [{key: ca.crt, path: ca.crt}]
{{- if not .Values.backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.backup.className }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.backup.size }}}
{{- end }}
{{- end }}
