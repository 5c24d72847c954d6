{{/* Names are fixed: the webhook configurations are one to a cluster, so a second release must be refused. */}}

{{- define "driftgate.selector" -}}
app.kubernetes.io/name: driftgate
{{- end }}

{{/* Takes the root, a name, and whether the object is cluster-scoped. */}}
{{- define "driftgate.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
{{- if not (has "cluster" (slice . 2)) }}
namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
labels:
  {{- include "driftgate.selector" $root | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
{{- end }}

{{- define "driftgate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}{{ with .Values.image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/* The scan's values. An upgrade with --reuse-values may bring none. */}}
{{- define "driftgate.scan" -}}
{{ mergeOverwrite (dict "enabled" true "interval" "10m" "reports" true) (.Values.scan | default dict) | toJson }}
{{- end }}

{{/* Discovery's values, with `enabled` settled. An upgrade with --reuse-values may bring none. */}}
{{- define "driftgate.discovery" -}}
{{- $values := dict "enabled" "auto" "readSecretsIn" list "fluxNamespace" "flux-system" "fluxNetworkPolicy" "auto" }}
{{- range $key, $value := .Values.discovery }}
{{- $_ := set $values $key $value }}
{{- end }}
{{- if not (kindIs "bool" $values.enabled) }}
{{- $_ := set $values "enabled" (empty .Values.sources) }}
{{- end }}
{{- toYaml $values }}
{{- end }}

{{/*
The controller's values, and the account that it runs under. An upgrade with --reuse-values may bring none.
A claim may be ReadWriteOnce, which the chart cannot see, and then a second Deployment might never start.
*/}}
{{- define "driftgate.controller" -}}
{{- $values := .Values.controller | default dict }}
{{- $hasClaim := false }}
{{- range .Values.extraVolumes }}
{{- $hasClaim = or $hasClaim (hasKey . "persistentVolumeClaim") }}
{{- end }}
{{- $separate := dig "separate" "auto" $values }}
{{- if not (kindIs "bool" $separate) }}
{{- $separate = not $hasClaim }}
{{- end }}
separate: {{ $separate }}
account: {{ ternary "driftgate-controller" "driftgate" $separate }}
replicas: {{ ternary 0 (dig "replicas" 1 $values) (eq (toString .Values.replicas) "0") }}
resources: {{ $values.resources | default .Values.resources | toJson }}
{{- end }}

{{/* Takes the root and some pod names. Gives the affinity, in which no required anti-affinity counts those pods. */}}
{{- define "driftgate.affinity" -}}
{{- $affinity := (index . 0).Values.affinity | default dict | deepCopy }}
{{- $exception := dict "key" "app.kubernetes.io/name" "operator" "NotIn" "values" (rest .) }}
{{- range ($affinity.podAntiAffinity | default dict).requiredDuringSchedulingIgnoredDuringExecution }}
{{- if kindIs "map" .labelSelector }}
{{- $_ := set .labelSelector "matchExpressions" (append (.labelSelector.matchExpressions | default list) $exception) }}
{{- end }}
{{- end }}
{{- toJson $affinity }}
{{- end }}

{{/* The file that extraArgs gives for the audit log, if any. */}}
{{- define "driftgate.auditFile" -}}
{{- $file := "" }}
{{- $previous := "" }}
{{- range .Values.extraArgs }}
{{- if or (hasPrefix "--audit-log=" .) (eq $previous "--audit-log") }}
{{- $file = trimPrefix "--audit-log=" . }}
{{- end }}
{{- $previous = . }}
{{- end }}
{{- if not (regexMatch "^(-$|/dev/|/proc/)" $file) }}{{ $file }}{{ end }}
{{- end }}

{{/* The audit volume's values, and the sizes that follow from them. An upgrade with --reuse-values may bring none. */}}
{{- define "driftgate.auditVolume" -}}
{{- $defaults := dict "enabled" false "size" "5Gi" "accessMode" "ReadWriteOnce" }}
{{- $values := mergeOverwrite $defaults ((.Values.audit | default dict).volume | default dict) }}
{{- if and $values.existingClaim (not $values.enabled) }}
{{- fail "audit.volume.existingClaim needs audit.volume.enabled=true" }}
{{- end }}
{{- if and $values.enabled (regexMatch "(^| )--audit-log[= ]" (join " " .Values.extraArgs)) }}
{{- fail "audit.volume names the audit log itself, so remove --audit-log from extraArgs" }}
{{- end }}
{{- $isOnOneNode := and $values.enabled (eq $values.accessMode "ReadWriteOnce") }}
{{- if and $isOnOneNode (dig "podAntiAffinity" "requiredDuringSchedulingIgnoredDuringExecution" list (.Values.affinity | default dict)) }}
{{- fail "a ReadWriteOnce audit.volume needs all pods on one node, so use ReadWriteMany or drop the required podAntiAffinity" }}
{{- end }}
{{- $units := dict "M" 976 "Mi" 1024 "G" 976562 "Gi" 1048576 "T" 976562500 "Ti" 1073741824 }}
{{- $kibibytes := mulf (regexFind "^[0-9.]+" $values.size) (get $units (regexFind "[A-Za-z]+$" $values.size)) | int64 }}
{{- toYaml $values }}
claim: {{ $values.existingClaim | default "driftgate-audit" | quote }}
isOnOneNode: {{ $isOnOneNode }}
maxTotal: {{ div (mul $kibibytes 4) 5 }}Ki
maxFile: {{ min (div $kibibytes 50) 102400 }}Ki
{{- end }}

{{/* Takes the root, the kind of a role, its name, and an account. */}}
{{- define "driftgate.binding" -}}
{{- $root := index . 0 }}
{{- $kind := index . 1 }}
{{- $name := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "driftgate.metadata" (list $root $name (ternary "cluster" "" (eq $kind "ClusterRole"))) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 3 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* RBAC rules for the kinds of some policies. Takes the root, the policies and the verbs. */}}
{{- define "driftgate.kindRules" -}}
{{- $defaults := (index . 0).Files.Get "files/default-kinds.yaml" | fromYamlArray }}
{{- $verbs := index . 2 }}
{{- $kinds := list }}
{{- range index . 1 }}
{{- $kinds = concat $kinds (dig "spec" "match" "kinds" $defaults .) }}
{{- end }}
{{- $groups := dict }}
{{- range uniq $kinds }}
{{- $group := ternary (dir .) "" (contains "/" .) }}
{{- $stem := regexReplaceAll "(s|x|ch|sh)$" (regexReplaceAll "([^aeiou])y$" (base . | lower) "${1}ie") "${1}e" }}
{{- $_ := set $groups $group (append (get $groups $group | default list) (ternary "endpoints" (print $stem "s") (eq . "Endpoints"))) }}
{{- end }}
{{- range $group, $resources := $groups }}
- apiGroups: [{{ $group | quote }}]
  resources: {{ toJson $resources }}
  verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}

{{/* RBAC rules that both roles need to read objects. */}}
{{- define "driftgate.readRules" -}}
{{- $readers := prepend (.Values.policies | default list) dict }}
{{- with .Values.guardrails }}
{{- $swept := dict "spec" (dict "match" (dict "kinds" (list "batch/Job" "ReplicationController" "keda.sh/ScaledObject"))) }}
{{- $readers = concat $readers . (list $swept) }}
{{- end }}
{{- include "driftgate.kindRules" (list . $readers (list "get" "list" "watch")) }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [get]
# Knative's webhook says which namespace has the ConfigMaps with its defaults.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [webhook.serving.knative.dev]
  verbs: [get]
{{- end }}

{{/* Either role may have to create the certificate, or replace one that is damaged. */}}
{{- define "driftgate.certificateRules" -}}
{{- if eq .Values.certificates.source "self" }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [driftgate-certificate]
  verbs: [get, list, watch, create, patch, update]
{{- end }}
{{- end }}
