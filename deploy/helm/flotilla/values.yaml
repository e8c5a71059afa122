image:
  # Required: where you have pushed the image of deploy/Containerfile.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Before you lower this, run `flotilla node remove` for each pod that goes.
replicas: 3
# How many of the first pods found the cluster; the others join them. 3 or 5, or 1 for a single pod.
# A later change restarts every pod.
founders: 3
clusterDomain: cluster.local

# A secret with the keys `secret` and `admin-password`. By default the chart makes one, and keeps it.
existingSecret: ""

tls:
  # A secret with `tls.crt`, `tls.key` and `ca.crt`, as from cert-manager. By default the chart makes
  # an authority and a certificate, each for ten years, and keeps them.
  existingSecret: ""
  # More names for the chart's certificate, such as a load balancer's.
  extraNames: []
  # Lets users log in with a certificate from the authority in `ca.crt`.
  clientCertificates: false

# Any of docs/configuration.md, such as `dead-after: 30m`.
settings:
  log-format: json
  reload-interval: 10s

# The cache and the loops size themselves from the limits.
resources:
  requests: {cpu: "1", memory: 2Gi}
  limits: {memory: 2Gi}

storage:
  size: 20Gi
  # By default, the cluster's default class.
  className: ""

service:
  type: ClusterIP
  annotations: {}

# `required` gives each pod a machine of its own; `preferred` also fits a smaller cluster.
antiAffinity: required
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 7400
  runAsGroup: 7400
  fsGroup: 7400
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

# Pods that wait at their next start, so that you can run `inspect` or `recover` on their volumes.
hold: []

backup:
  enabled: false
  schedule: "17 2 * * *"
  # How many of the latest backups stay.
  keep: 7
  # A run that takes longer fails, so that it cannot hold up the next ones for good.
  deadlineSeconds: 21600
  # A claim to write them to. By default the chart makes one, and keeps it.
  existingClaim: ""
  size: 50Gi
  className: ""
  # A secret with the key `token`. By default the job logs in with the first administrator's password.
  tokenSecret: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
