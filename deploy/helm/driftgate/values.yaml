# audit, warn or enforce, for every policy and guardrail. Empty: each one's own mode counts, and the default policy enforces.
mode: warn

# Recorded in every audit event and notification.
clusterName: ""

audit:
  # Syncs the audit file to disk before each reply. It does nothing while the log goes to stdout.
  sync: false
  # Keeps the audit log on a volume in place of stdout, with one file for each pod.
  volume:
    enabled: false
    # A claim of yours. Empty: the chart makes driftgate-audit, and keeps it on uninstall.
    existingClaim: ""
    # The oldest files are deleted once the log fills 80% of this. Set it for an existing claim too.
    size: 5Gi
    # ReadWriteOnce puts all of driftgate's pods on one node. ReadWriteMany lets them spread.
    accessMode: ReadWriteOnce
    # Empty: the cluster's default.
    storageClassName: ""

# Finds the cluster's Argo CD Applications, and Flux Kustomizations and HelmReleases, and gets each one's manifests.
discovery:
  # auto: true, unless `sources` has any. With both, a source overrides a discovered app.
  enabled: auto
  # Lets both roles read Secrets in every namespace, or only in the listed ones, such as argocd. That gives them Helm's
  # stored releases, private repositories' credentials and secret values. The log names each app that needs it.
  readSecrets: false
  readSecretsIn: []
  # Lets driftgate's pods reach Flux's artifacts. auto: true if Flux is installed with its own NetworkPolicies.
  fluxNetworkPolicy: auto
  fluxNamespace: flux-system

# What every policy inherits, the built-in one too: breakGlass, trust, delegate, ignore, controllers, people,
# protect and integrations.
clusterDefaults: {}
#  breakGlass: {groups: [oncall]}
#  protect: {apps: enforce, pods: enforce}

# Each item is a name and the spec of a DriftPolicy, a GitSource or a Guardrail. Changes are picked up with no restart.
# Only the first policy that matches an object applies to it.
policies: []
#  - name: team-a
#    spec:
#      match: {namespaces: ["team-a-*"]}
#      trust: [{users: ["system:serviceaccount:team-a:reconciler"]}]
sources: []
#  - name: shop
#    spec:
#      repo: https://git.example.com/shop.git
#      path: overlays/prod
#      auth: {tokenFile: /etc/driftgate/credentials/token}
guardrails: []
#  - name: limits
#    spec:
#      images: {forbidLatest: true}
#      capacity: {maxReplicas: 20, cpu: {max: "4"}, memory: {max: 8Gi}}

# A Secret of yours, in the release's namespace. Its keys become files in /etc/driftgate/credentials.
credentialsSecret: ""
# The key in that Secret that lists credentials by URL prefix.
credentialsFile: ""
# If set, repositories, charts and artifacts are fetched only from these hosts. Each is a glob.
allowHosts: []

poll: 30s

# The controller watches the objects that are in Git, for drift that admission did not stop.
scan:
  enabled: true
  # From one full scan to the next.
  interval: 10m
  # PolicyReports, where their CRDs are installed.
  reports: true

notifications:
  # A Secret of yours, in the release's namespace, with the webhook's URL under the key "url".
  secretName: ""
  # json or slack.
  format: json

image:
  repository: driftgate
  tag: "" # the chart's appVersion
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

webhook:
  # false: you apply what `driftgate webhooks` prints.
  register: true
  # Registers 0-driftgate, which runs before other mutating webhooks, and zz-driftgate, which runs after them.
  # false: validation alone, with no annotations and no break-glass. Applying Git's file by hand is then denied if it
  # would remove a marker, or if another webhook rewrites it.
  mutation: true
  # Beside kube-system and the release's namespace.
  excludeNamespaces: []
  # As for kubectl -l: "driftgate.dev/enabled=true" to opt in, "driftgate.dev/enabled!=false" to opt out.
  namespaceSelector: ""
  # Unregister when the namespace is deleted. Set it to false under Argo CD, which prunes nothing that has an owner.
  collectWithNamespace: true

certificates:
  # self: made, shared and renewed by the gate. cert-manager: by cert-manager. secret: yours, in secretName.
  source: self
  lifetime: 8760h
  # With tls.crt, tls.key and ca.crt, valid for driftgate.<namespace>.svc.
  secretName: ""
  # For cert-manager. Empty: the chart makes a CA of its own.
  issuerRef: {}
  # PEM. If set, only callers with a certificate from this CA, and with clientName if that is set, are admitted.
  clientCa: ""
  clientName: ""

service:
  port: 443

networkPolicy:
  enabled: true
  # NetworkPolicy peers. Empty: anyone. Narrow webhookFrom to your API servers' addresses.
  webhookFrom: []
  metricsFrom: []

rbac:
  # Lets the controller update the kinds of each policy that has autoRestore. Without it, driftgate can write to no workload.
  autoRestore: false
  # For a kind whose plural the chart guesses wrongly, or one in Git that no policy names and the scan should read.
  # The controller gets these rules as they are. The webhook gets only their get, list and watch.
  extraRules: []

serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
grafanaDashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

# The controller registers the webhooks, renews the certificate, scans for drift and restores.
controller:
  # true: it has its own Deployment and account. false: it runs in the webhook's pods, under the webhook's account.
  # auto: true, unless extraVolumes has a persistentVolumeClaim, which may be ReadWriteOnce.
  separate: auto
  # One leads, and the others stand by.
  replicas: 1
  # Empty: the same as `resources`.
  resources: {}

# The webhook's replicas. 0 stops the controller too.
replicas: 2

# The values from here on apply to the pods of both Deployments.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 1Gi }
priorityClassName: ""
nodeSelector: {}
tolerations: []
# A required podAntiAffinity does not keep the controller away from driftgate's other pods.
affinity: {}
podLabels: {}
podAnnotations: {}
# Merged into the pod's. On OpenShift, set these three to null.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
# With --audit-log=FILE, a separate controller writes to FILE.controller.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
