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
