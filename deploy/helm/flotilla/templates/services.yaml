# For clients: the pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "flotilla.name" . }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "flotilla.nodeLabels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc, appProtocol: tls}
    - {name: https, port: 7402, targetPort: https}
---
# A name for each pod. Pods must find each other before they can be ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "flotilla.name" . }}-nodes
  labels: {{- include "flotilla.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "flotilla.nodeLabels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 7400, targetPort: grpc, appProtocol: tls}
    - {name: peer, port: 7401, targetPort: peer, appProtocol: tls}
    - {name: https, port: 7402, targetPort: https}
