# One, however many pods there are: any two may be two of a group's three voters.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "flotilla.name" . }}
  labels: {{- include "flotilla.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "flotilla.nodeLabels" . | nindent 6 }}
