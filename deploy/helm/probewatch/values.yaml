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

kafka:
  # Agents use the node's DNS, so give names or addresses that a node can reach.
  # Empty: only the agents and their node-local view are installed.
  brokers: kafka:9092
  tls: false
  sasl: ""  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER
  user: ""
  # An existing Secret, and its keys for whatever is used.
  secret: {name: "", password: "", ca: "", cert: "", key: ""}

topics:
  enabled: true

agent:
  # A URL that works without Service IPs. Set it if the CNI or kube-proxy depends on the agent.
  apiServer: ""
  kubelet:
    port: 10250
    # The certificate is verified against the cluster's CA, or against this file of the node.
    # For a self-signed one, /var/lib/kubelet/pki/kubelet.crt: it is then matched by the node's name.
    caFile: ""
    insecureSkipVerify: false
    log: journal  # or a file under /var/log, or "" for none
    # The folder of the kubelet's own Pods API (1.36 and later). Its socket is root's, so set runAsUser to 0.
    podsApiDir: ""
  journalDir: /var/log/journal  # /run/log/journal where the journal is not kept on disk
  stateDir: /var/lib/probewatch
  socketDir: /run/probewatch  # consumers mount this: it holds redis.sock and pods.sock
  socketGroup: 65532          # and need this group
  port: 9470                  # metrics and health, on the node's address
  runAsUser: 65532
  supplementalGroups: [0, 4, 101, 190]  # root, adm and systemd-journal: they may read the logs
  nodeSelector: {kubernetes.io/os: linux}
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

view:
  enabled: false
  replicas: 1
  redis:
    url: ""  # the cluster-wide Redis
    user: ""
    secret: {name: "", password: "", ca: "", cert: "", key: ""}
  resources:
    requests: {cpu: 100m, memory: 96Mi}
    limits: {memory: 512Mi}

alerter:
  enabled: true
  alertmanagers: []  # every replica's URL
  # An existing Secret, and its keys: `token` for the Alertmanagers, `webhooks` for URLs separated by commas.
  secret: {name: "", token: "", webhooks: ""}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1536Mi}

publisher:
  enabled: true
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

# For the Deployments.
nodeSelector: {}
tolerations: []

monitoring:
  labels: {}  # whatever the Prometheus operator selects by
  serviceMonitor: false
  rules: false
  dashboard: false
