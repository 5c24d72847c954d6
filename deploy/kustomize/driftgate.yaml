# Made by `npm run generate`.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: driftgate
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 8443}]
    - ports: [{port: 9090}]
  # The API server, Git and DNS are wherever the cluster has them.
  egress: [{}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: driftgate-controller
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: driftgate-controller
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: 9090}]
  egress: [{}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: driftgate-controller
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
---
# The gate fills it in.
apiVersion: v1
kind: Secret
metadata:
  name: driftgate-certificate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
---
# Empty, and bound to nobody. It owns the webhook configurations, so they go when it does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate-anchor
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate-controller
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: ["services","configmaps","resourcequotas","namespaces"]
    verbs: ["get","list","watch"]
  - apiGroups: ["apps"]
    resources: ["deployments","statefulsets","daemonsets"]
    verbs: ["get","list","watch"]
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: ["get","list","watch"]
  - apiGroups: ["batch"]
    resources: ["cronjobs"]
    verbs: ["get","list","watch"]
  - apiGroups: ["networking.k8s.io"]
    resources: ["ingresses","networkpolicies"]
    verbs: ["get","list","watch"]
  - apiGroups: ["policy"]
    resources: ["poddisruptionbudgets"]
    verbs: ["get","list","watch"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["roles","rolebindings","clusterroles","clusterrolebindings"]
    verbs: ["get","list","watch"]
  - apiGroups: ["serving.knative.dev"]
    resources: ["services"]
    verbs: ["get","list","watch"]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Knative's webhook says which namespace has the ConfigMaps with its defaults.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [webhook.serving.knative.dev]
    verbs: [get]
  # A scan compares these with the workloads that they are made from.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get, list, watch]
  - apiGroups: [serving.knative.dev]
    resources: [configurations, routes, revisions]
    verbs: [get, list, watch]
  - apiGroups: [autoscaling.internal.knative.dev]
    resources: [podautoscalers]
    verbs: [get, list, watch]
  # The webhook's Events say who scaled or deleted an object.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    resourceNames: [driftgate]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    resourceNames: [driftgate]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [driftgate, zz-driftgate, 0-driftgate]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [driftgate-anchor]
    # With OwnerReferencesPermissionEnforcement, as on OpenShift, only who may delete an object may give it an owner.
    verbs: [patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate-discovery
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [argoproj.io]
    resources: [applications, appprojects]
    verbs: [get, list, watch]
  - apiGroups: [argoproj.io]
    resources: [applicationsets]
    verbs: [get]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [get, list, watch]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [get, list, watch]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets, helmrepositories, helmcharts, externalartifacts]
    verbs: [get, list, watch]
  - apiGroups: [source.extensions.fluxcd.io]
    resources: [artifactgenerators]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: ["services","configmaps","resourcequotas","namespaces"]
    verbs: ["get","list","watch"]
  - apiGroups: ["apps"]
    resources: ["deployments","statefulsets","daemonsets"]
    verbs: ["get","list","watch"]
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: ["get","list","watch"]
  - apiGroups: ["batch"]
    resources: ["cronjobs"]
    verbs: ["get","list","watch"]
  - apiGroups: ["networking.k8s.io"]
    resources: ["ingresses","networkpolicies"]
    verbs: ["get","list","watch"]
  - apiGroups: ["policy"]
    resources: ["poddisruptionbudgets"]
    verbs: ["get","list","watch"]
  - apiGroups: ["rbac.authorization.k8s.io"]
    resources: ["roles","rolebindings","clusterroles","clusterrolebindings"]
    verbs: ["get","list","watch"]
  - apiGroups: ["serving.knative.dev"]
    resources: ["services"]
    verbs: ["get","list","watch"]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get]
  # Knative's webhook says which namespace has the ConfigMaps with its defaults.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [webhook.serving.knative.dev]
    verbs: [get]
  # A Pod, a ReplicaSet or one of Knative's objects is owned through its parents.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # Deleting a Namespace or a CRD deletes objects of these kinds too, so the webhook lists them first.
  - apiGroups: [serving.knative.dev]
    resources: [configurations, routes, revisions]
    verbs: [get, list]
  - apiGroups: [autoscaling.internal.knative.dev]
    resources: [podautoscalers]
    verbs: [get, list]
  - apiGroups: [argoproj.io]
    resources: [applications, applicationsets]
    verbs: [get, list]
  - apiGroups: [kustomize.toolkit.fluxcd.io]
    resources: [kustomizations]
    verbs: [list]
  - apiGroups: [helm.toolkit.fluxcd.io]
    resources: [helmreleases]
    verbs: [list]
  - apiGroups: [source.toolkit.fluxcd.io]
    resources: [gitrepositories, ocirepositories, buckets, helmrepositories, helmcharts]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate-controller
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate-controller}
subjects:
  - {kind: ServiceAccount, name: driftgate-controller, namespace: "driftgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate-discovery
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate-discovery}
subjects: [{"kind":"ServiceAccount","name":"driftgate","namespace":"driftgate"},{"kind":"ServiceAccount","name":"driftgate-controller","namespace":"driftgate"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: "driftgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: driftgate-controller
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [driftgate]
    verbs: [get, update]
  # What a leader hands over to the next.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [driftgate-handover]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [driftgate-certificate]
    verbs: [get, list, watch, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [driftgate-certificate]
    verbs: [get, list, watch, create, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate-controller
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: driftgate-controller}
subjects:
  - {kind: ServiceAccount, name: driftgate-controller, namespace: "driftgate"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: driftgate}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: "driftgate"}
---
apiVersion: v1
kind: Service
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: driftgate
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 9090, targetPort: metrics}
---
# It has the same labels as the webhook's Service, so whatever scrapes one scrapes both.
apiVersion: v1
kind: Service
metadata:
  name: driftgate-controller
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: driftgate-controller
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate
  template:
    metadata:
      # The API server is in no mesh, and the gate must start when the mesh is down.
      labels:
        app.kubernetes.io/name: driftgate
        app.kubernetes.io/part-of: driftgate
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: driftgate
      enableServiceLinks: false
      securityContext:
        fsGroup: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftgate
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftgate
      containers:
        - name: driftgate
          image: "driftgate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --role=webhook
            - --policy=/etc/driftgate/policy
            - --poll=30s
            - --lease=driftgate
            - --on-bad-source=wait
            - --drain=5s
            - --mode=warn
            - --scan-interval=10m
            - --register-service=driftgate/driftgate:443
            - --anchor=driftgate-anchor
            - --cert-secret=driftgate-certificate
            - --cert-host=driftgate.driftgate.svc
            - --cert-lifetime=8760h
          ports:
            - {name: https, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/driftgate/policy, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: driftgate}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate-controller
  namespace: "driftgate"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate-controller
  template:
    metadata:
      # The API server is in no mesh, and the gate must start when the mesh is down.
      labels:
        app.kubernetes.io/name: driftgate-controller
        app.kubernetes.io/part-of: driftgate
        istio.io/dataplane-mode: none
        kuma.io/sidecar-injection: disabled
        sidecar.istio.io/inject: "false"
      annotations:
        consul.hashicorp.com/connect-inject: "false"
        linkerd.io/inject: disabled
    spec:
      serviceAccountName: driftgate-controller
      enableServiceLinks: false
      securityContext:
        fsGroup: 1000
        runAsGroup: 1000
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftgate-controller
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftgate-controller
      containers:
        - name: driftgate
          image: "driftgate:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --role=controller
            - --policy=/etc/driftgate/policy
            - --poll=30s
            - --lease=driftgate
            - --on-bad-source=wait
            - --drain=5s
            - --mode=warn
            - --scan-interval=10m
            - --register-service=driftgate/driftgate:443
            - --anchor=driftgate-anchor
            - --cert-secret=driftgate-certificate
            - --cert-host=driftgate.driftgate.svc
            - --cert-lifetime=8760h
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/driftgate/policy, readOnly: true}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: driftgate}}
