{{- $name := include "flotilla.name" . }}
{{- if and .Values.replicas (lt (int .Values.replicas) (int .Values.founders)) }}
{{- fail "replicas cannot be below founders, except 0 to stop the cluster: founding needs every founder" }}
{{- end }}
{{- if and (eq (int .Values.founders) 1) (gt (int .Values.replicas) 1) }}
{{- fail "several replicas need 3 or 5 founders: a lone founder that lost its volume would found a second cluster" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  # No founder is ready until all have met.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "flotilla.nodeLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "flotilla.nodeLabels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "flotilla.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 60
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      affinity:
        podAntiAffinity:
          {{- $nodes := dict "matchLabels" (include "flotilla.nodeLabels" . | fromYaml) | toJson }}
          {{- if eq .Values.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {{ $nodes }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
            - weight: 100
              podAffinityTerm:
                topologyKey: {{ . }}
                labelSelector: {{ $nodes }}
            {{- end }}
      initContainers:
        - name: hold
          {{- include "flotilla.container" . | nindent 10 }}
          command:
            - sh
            - -c
            - |
              trap 'exit 1' TERM
              [ -e "/etc/flotilla/hold/$FLOTILLA_NAME" ] || exit 0
              echo "waiting until $FLOTILLA_NAME is no longer in the chart's value hold"
              while [ -e "/etc/flotilla/hold/$FLOTILLA_NAME" ]; do sleep 1; done
          env: &environment
            - name: FLOTILLA_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            # Empty, and so unset, unless Kubernetes copies the label from the machine.
            - name: FLOTILLA_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
            # For `kubectl exec`. The root is read-only, and a scratch copy may be large.
            - name: TMPDIR
              value: /var/lib/flotilla
            {{- include "flotilla.clientEnvironment" . | nindent 12 }}
            {{- include "flotilla.adminEnvironment" . | nindent 12 }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/flotilla}
            - {name: credentials, mountPath: /etc/flotilla/credentials, readOnly: true}
            - {name: hold, mountPath: /etc/flotilla/hold, readOnly: true}
      containers:
        - name: flotilla
          {{- include "flotilla.container" . | nindent 10 }}
          args:
            - serve
            - --data-dir=/var/lib/flotilla/data
            - --advertise=$(FLOTILLA_NAME).{{ include "flotilla.domain" . }}
            - --founders={{ include "flotilla.founders" . }}
            - --secret-file=/etc/flotilla/credentials/secret
            - --admin-password-file=/etc/flotilla/credentials/admin-password
            - --tls-cert-file=/etc/flotilla/credentials/tls.crt
            - --tls-key-file=/etc/flotilla/credentials/tls.key
            {{- if .Values.tls.clientCertificates }}
            - --tls-client-ca-file=/etc/flotilla/credentials/ca.crt
            {{- end }}
            {{- range $key, $value := .Values.settings }}
            {{- if not (kindIs "invalid" $value) }}
            {{- /* As JSON, because Helm would print 1000000 as 1e+06. */}}
            - {{ printf "--%s=%s" $key (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
            {{- end }}
          env: *environment
          ports:
            - {name: grpc, containerPort: 7400}
            - {name: peer, containerPort: 7401}
            - {name: https, containerPort: 7402}
          # Both answer plain HTTP, and /healthz does so during a long start too.
          livenessProbe:
            httpGet: {path: /healthz, port: https}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/flotilla}
            - {name: credentials, mountPath: /etc/flotilla/credentials, readOnly: true}
      volumes:
        - name: credentials
          projected:
            # The files belong to root and to fsGroup.
            defaultMode: 0440
            sources:
              - secret:
                  name: {{ include "flotilla.secret" . }}
                  items:
                    - {key: secret, path: secret}
                    - {key: admin-password, path: admin-password}
              - secret:
                  name: {{ include "flotilla.tlsSecret" . }}
                  items:
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
                    - {key: ca.crt, path: ca.crt}
        - name: hold
          configMap: {name: {{ $name }}-hold}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
