# values/ has a file for each distribution, to give with --values. See docs/distributions.md.

# Part of every key, id and alert. Give each cluster that shares Kafka or Redis its own.
cluster: default

# Built from deploy/Dockerfile.
image:
  repository: probewatch
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Any other setting of docs/configuration.md, for every service: labels, rules, topic_prefix...
config: {}

# NOT FOR PRODUCTION. It adds one Kafka broker, with one copy of each record, no TLS and no login. So that it starts on
# any cluster, it also sets agent.resourceQuota, and verifies kubelets only if agent.kubelet.caFile is given.
trial:
  enabled: false
  image: apache/kafka:4.1.1
  storageClass: ""  # the default class or, in a cluster that has none, a folder under /var/lib of one node
  size: 8Gi
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {memory: 1Gi}

# Installs only `web`, which then watches the API server and sends the alerts itself: no Kafka, agents or Redis.
# It takes alerter.alertmanagers, alerter.user, alerter.secret and config.rules.
standalone:
  enabled: false

kafka:
  # HOST:PORT, separated by commas. A Service of another namespace is NAME.NAMESPACE.svc.
  # Empty: only the agents and their node-local view are installed.
  brokers: kafka:9092
  tls: false
  sasl: ""  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM
  user: ""
  awsRegion: ""    # for AWS_MSK_IAM, which takes its role from serviceAccount.annotations or EKS Pod Identity
  compression: ""  # zstd by default; or lz4, snappy, gzip or none
  # An existing Secret, and its keys for whatever is used.
  secret: {name: "", password: "", ca: "", cert: "", key: ""}

topics:
  enabled: true
  # Kafka's settings for new topics, such as {changes: {retention.ms: 604800000}, all: {min.insync.replicas: 2}}.
  config: {}

agent:
  # A URL that works without Service IPs. Set it if the CNI or kube-proxy depends on the agent.
  apiServer: ""
  # Empty: the cluster's DNS, or the node's if apiServer is set and no broker looks like a Service.
  # Otherwise ClusterFirstWithHostNet for the first, or Default for the second.
  dnsPolicy: ""
  kubelet:
    port: 10250
    # The certificate is verified against the cluster's CA, or against this file of the node.
    # For a self-signed one, /var/lib/kubelet/pki/kubelet.crt: it is then matched by the node's name.
    caFile: ""
    serverName: ""  # the name in the certificate, if it is another; $(NODE_NAME) and $(NODE_IP) are filled in
    insecureSkipVerify: false  # the kubelet is then sent a token that can read only the metrics
    log: journal  # or a file's path on the node, or "" for none
    # The folder of the kubelet's own Pods API (1.36 and later). Its socket is root's, so set runAsUser to 0.
    podsApiDir: ""
  journalDir: /var/log/journal  # /run/log/journal where the journal is not kept on disk
  journalUnit: ""               # kubelet.service by default; a pattern such as k3s*.service works too
  stateDir: /var/lib/probewatch
  socketDir: /run/probewatch  # consumers mount this: it holds redis.sock and pods.sock
  socketGroup: 65532          # and need this group
  port: 9470                  # metrics and health, on the node's address
  runAsUser: 65532
  supplementalGroups: [0, 4, 101, 190]  # root, adm and systemd-journal: they may read the logs
  # These also apply to the node's Redis.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  seLinuxOptions: {}  # {type: spc_t} where SELinux keeps containers from the node's files
  priorityClassName: system-node-critical
  resourceQuota: false  # GKE admits that class only to a namespace that has a quota for it
  resources:
    requests: {cpu: 25m, memory: 80Mi}
    limits: {memory: 160Mi}  # journalctl runs beside it

nodeRedis:
  image: redis:7.4-alpine
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}

collector:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# These and the view's resources suit 500 nodes. docs/performance.md has the sizing table.
compactor:
  enabled: true
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1536Mi}

# It runs where the compactor does, unless `enabled` is given. More replicas help only with several clusters.
correlator:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

view:
  enabled: false
  replicas: 1
  redis:
    url: ""  # the cluster-wide Redis: redis://HOST, or redis+sentinel://HOST:PORT,HOST:PORT/NAME
    user: ""
    secret: {name: "", password: "", sentinelPassword: "", ca: "", cert: "", key: ""}
  resources:
    requests: {cpu: 100m, memory: 96Mi}
    limits: {memory: 512Mi}

alerter:
  enabled: true
  alertmanagers: []  # every replica's URL
  user: ""           # for their basic authentication
  # An existing Secret, and its keys. `webhooks` and `notify` hold URLs separated by commas: those of `notify` are
  # Apprise's, for chat, mail and paging. `heartbeatUrl` holds that of a dead man's switch. The rest are for the
  # Alertmanagers.
  secret: {name: "", token: "", password: "", ca: "", cert: "", key: "", webhooks: "", notify: "", heartbeatUrl: ""}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1536Mi}

publisher:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# It sends changes as OTLP logs. See docs/pipelines.md.
exporter:
  enabled: false
  endpoint: ""  # an OTLP/HTTP receiver, such as http://otel-collector.monitoring.svc:4318
  # An existing Secret, and its keys for whatever is used.
  secret: {name: "", token: "", headers: "", ca: "", cert: "", key: ""}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

# The page, the HTTP API and their history. It runs in a trial and standalone, and otherwise with `enabled: true`.
web:
  pageUrl: ""     # where people open it, for the links in alerts; by default the Ingress's URL
  pathPrefix: ""  # such as /probewatch
  clusters: []    # the clusters of Kafka that it follows; by default all
  # An existing Secret, and its key for a token of at least 16 characters. With no name, a token is generated once.
  # The metrics of the page and of the alerter name workloads, so they ask for it too. The ServiceMonitor sends it.
  secret: {name: "", token: token}
  loginByProxy: false  # a proxy does the login, so no token is generated
  history:
    days: 14
    size: 10Gi         # in whole Gi; the history is held to three quarters of it
    storageClass: ""   # the default class or, in a cluster that has none, a folder under /var/lib of one node
    existingClaim: ""  # give its size too
  ingress: {enabled: false, host: "", className: "", tlsSecret: "", annotations: {}}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

# For the Deployments. The last three can also be set for one of them, such as compactor.affinity.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podDisruptionBudget: {enabled: true}  # maxUnavailable is 1, unless it or minAvailable is given

# For every pod of probewatch's own image. Each can also be set for one service, such as agent.extraEnv, which adds to
# these. The node's Redis takes the labels and annotations too.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}

serviceAccount:
  annotations: {}  # for every account, such as eks.amazonaws.com/role-arn

openshift:
  enabled: false  # adds an SCC for the two DaemonSets, and leaves the other pods' UIDs to OpenShift

monitoring:
  labels: {}  # whatever the Prometheus operator selects by
  # true, false or auto, which installs each where the cluster has its CRD. The rules tell of a dead alerter. They need the
  # metrics, so with `serviceMonitor: false` they come only with `rules: true`.
  serviceMonitor: auto
  rules: auto
  dashboard: false
