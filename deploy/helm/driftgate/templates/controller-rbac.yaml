{{- /* What the controller may do. With one Deployment, these roles are bound to the webhook's account. */}}
{{- $scan := include "driftgate.scan" . | fromJson }}
{{- $controller := include "driftgate.controller" . | fromYaml }}
{{- if $controller.separate }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-controller") | nindent 2 }}
{{- end }}
---
# Empty, and bound to nobody. It owns the webhook configurations, so they go when it does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-anchor" "cluster") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-controller" "cluster") | nindent 2 }}
rules:
  {{- include "driftgate.readRules" . | trim | nindent 2 }}
  {{- if $scan.enabled }}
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
  {{- end }}
  {{- if and $scan.enabled $scan.reports }}
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    resourceNames: [driftgate]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    resourceNames: [driftgate]
    verbs: [get, list, watch, create, patch, delete]
  {{- end }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [driftgate, zz-driftgate, 0-driftgate]
    {{- if .Values.webhook.register }}
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [driftgate-anchor]
    {{- if .Values.webhook.collectWithNamespace }}
    # With OwnerReferencesPermissionEnforcement, as on OpenShift, only who may delete an object may give it an owner.
    verbs: [patch, delete]
    {{- else }}
    verbs: [patch]
    {{- end }}
    {{- else }}
    verbs: [get]
    {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
{{ include "driftgate.binding" (list . "ClusterRole" "driftgate-controller" $controller.account) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-controller") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [driftgate]
    verbs: [get, update]
  {{- if $scan.enabled }}
  # What a leader hands over to the next.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [driftgate-handover]
    verbs: [get, patch]
  {{- end }}
  {{- include "driftgate.certificateRules" . | trim | nindent 2 }}
---
{{ include "driftgate.binding" (list . "Role" "driftgate-controller" $controller.account) }}
