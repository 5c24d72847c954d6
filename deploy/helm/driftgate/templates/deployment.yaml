{{- $discovery := include "driftgate.discovery" . | fromYaml }}
{{- $certificates := .Values.certificates }}
{{- $scan := include "driftgate.scan" . | fromJson }}
{{- $notifications := .Values.notifications | default dict }}
{{- $controller := include "driftgate.controller" . | fromYaml }}
{{- $auditFile := include "driftgate.auditFile" . }}
{{- $auditVolume := include "driftgate.auditVolume" . | fromYaml }}
{{- range $role := ternary (list "webhook" "controller") (list "all") $controller.separate }}
{{- $isController := eq $role "controller" }}
{{- $name := ternary "driftgate-controller" "driftgate" $isController }}
{{- $selector := dict "app.kubernetes.io/name" $name }}
{{- /* An anti-affinity that spreads the webhooks over all nodes must leave room for the controller, both ways. */}}
{{- $ignored := ternary (list "driftgate" $name) (list "driftgate-controller") $isController }}
{{- $affinity := include "driftgate.affinity" (prepend $ignored $) | fromJson }}
{{- $labels := deepCopy $selector }}
{{- $security := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
{{- $env := $.Values.extraEnv | default list }}
{{- if $auditVolume.enabled }}
{{- $_ := set $security "fsGroupChangePolicy" "OnRootMismatch" }}
{{- $env = prepend $env (dict "name" "AUDIT_POD" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- end }}
{{- if $auditVolume.isOnOneNode }}
{{- /* Only the pods that mount the claim have this label, so the pods from before an upgrade attract none. */}}
{{- $mounting := dict "driftgate.dev/audit-claim" ($auditVolume.claim | sha256sum | trunc 16) }}
{{- $labels = merge $labels $mounting }}
{{- $together := $affinity.podAffinity | default dict }}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" $mounting) }}
{{- $_ := set $together "requiredDuringSchedulingIgnoredDuringExecution" (append ($together.requiredDuringSchedulingIgnoredDuringExecution | default list) $term) }}
{{- $_ := set $affinity "podAffinity" $together }}
{{- end }}
{{- with $ }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "driftgate.metadata" (list . $name) | nindent 2 }}
spec:
  replicas: {{ ternary $controller.replicas .Values.replicas $isController }}
  strategy:
    {{- if and $isController $auditFile }}
    # The old pod and the new one must not write to the audit log at once.
    type: Recreate
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      # The API server is in no mesh, and the gate must start when the mesh is down.
      labels:
        {{- merge $labels .Values.podLabels (dict "app.kubernetes.io/part-of" "driftgate" "sidecar.istio.io/inject" "false" "istio.io/dataplane-mode" "none" "kuma.io/sidecar-injection" "disabled") | toYaml | nindent 8 }}
      annotations:
        {{- merge (deepCopy .Values.podAnnotations) (dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false") | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      securityContext:
        {{- merge (deepCopy .Values.podSecurityContext) $security | toYaml | nindent 8 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- toYaml $selector | nindent 14 }}
        {{- end }}
      {{- range $key, $value := merge (pick .Values "priorityClassName" "nodeSelector" "tolerations") (dict "affinity" $affinity "imagePullSecrets" .Values.image.pullSecrets) }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: driftgate
          image: {{ include "driftgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --role={{ $role }}
            - --policy=/etc/driftgate/policy
            - --poll={{ .Values.poll }}
            - --lease=driftgate
            - --on-bad-source=wait
            - --drain=5s
            {{- if not $discovery.enabled }}
            - --no-discover
            {{- else if kindIs "bool" (dig "enabled" "auto" (.Values.discovery | default dict)) }}
            - --discover
            {{- end }}
            {{- range .Values.allowHosts }}
            - {{ print "--allow-host=" . | quote }}
            {{- end }}
            {{- with .Values.credentialsFile }}
            - {{ print "--credentials=/etc/driftgate/credentials/" . | quote }}
            {{- end }}
            {{- with .Values.mode }}
            - --mode={{ . }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ print "--cluster-name=" . | quote }}
            {{- end }}
            {{- if (.Values.audit | default dict).sync }}
            - --audit-sync
            {{- end }}
            {{- if $auditVolume.enabled }}
            # A file must have one writer.
            - --audit-log=/var/log/driftgate/$(AUDIT_POD).jsonl
            - --audit-max-size={{ $auditVolume.maxFile }}
            - --audit-max-total={{ $auditVolume.maxTotal }}
            {{- end }}
            {{- if $scan.enabled }}
            - --scan-interval={{ $scan.interval }}
            {{- if not $scan.reports }}
            - --no-reports
            {{- end }}
            {{- else }}
            - --no-scan
            {{- end }}
            {{- if $notifications.secretName }}
            - --notify-url-file=/etc/driftgate/notifications/url
            - --notify-format={{ $notifications.format | default "json" }}
            {{- end }}
            {{- with .Values.webhook }}
            {{- if .register }}
            - --register-service={{ $.Release.Namespace }}/driftgate:{{ $.Values.service.port }}
            - --anchor=driftgate-anchor
            {{- if not .collectWithNamespace }}
            - --no-anchor-to-namespace
            {{- end }}
            {{- if not .mutation }}
            - --no-mutation
            {{- end }}
            {{- range .excludeNamespaces }}
            - --exclude-namespace={{ . }}
            {{- end }}
            {{- with .namespaceSelector }}
            - {{ print "--namespace-selector=" . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- if eq $certificates.source "self" }}
            - --cert-secret=driftgate-certificate
            - --cert-host=driftgate.{{ .Release.Namespace }}.svc
            - --cert-lifetime={{ $certificates.lifetime }}
            {{- else }}
            - --cert-dir=/etc/driftgate/tls
            {{- end }}
            {{- if $certificates.clientCa }}
            - --client-ca=/etc/driftgate/policy/client-ca.crt
            {{- with $certificates.clientName }}
            - {{ print "--client-name=" . | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
            {{- if and $isController $auditFile }}
            # The last flag counts. The volume may be shared, and a file must have one writer.
            - {{ print "--audit-log=" $auditFile ".controller" | quote }}
            {{- end }}
          {{- with $env }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            {{- if not $isController }}
            - {name: https, containerPort: 8443}
            {{- end }}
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
            {{- ternary $controller.resources .Values.resources $isController | toYaml | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/driftgate/policy, readOnly: true}
            {{- if $notifications.secretName }}
            - {name: notifications, mountPath: /etc/driftgate/notifications, readOnly: true}
            {{- end }}
            {{- if .Values.credentialsSecret }}
            - {name: credentials, mountPath: /etc/driftgate/credentials, readOnly: true}
            {{- end }}
            {{- if ne $certificates.source "self" }}
            - {name: tls, mountPath: /etc/driftgate/tls, readOnly: true}
            {{- end }}
            {{- if $auditVolume.enabled }}
            - {name: driftgate-audit, mountPath: /var/log/driftgate}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: driftgate}}
        {{- with $notifications.secretName }}
        - {name: notifications, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.credentialsSecret }}
        - {name: credentials, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- if eq $certificates.source "secret" }}
        - {name: tls, secret: {secretName: {{ required "certificates.secretName is needed with the source \"secret\"" $certificates.secretName | quote }}}}
        {{- else if eq $certificates.source "cert-manager" }}
        - {name: tls, secret: {secretName: driftgate-tls}}
        {{- end }}
        {{- if $auditVolume.enabled }}
        - {name: driftgate-audit, persistentVolumeClaim: {claimName: {{ quote $auditVolume.claim }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "driftgate.metadata" (list . "driftgate") | nindent 2 }}
spec:
  {{- /* Pods that share a node can leave it only together, so a stricter budget would block its drain for good. */}}
  maxUnavailable: {{ ternary "100%" "1" $auditVolume.isOnOneNode }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "driftgate.selector" . | nindent 6 }}
