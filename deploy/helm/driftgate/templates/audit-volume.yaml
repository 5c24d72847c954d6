{{- $volume := include "driftgate.auditVolume" . | fromYaml }}
{{- if and $volume.enabled (not $volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "driftgate.metadata" (list . $volume.claim) | nindent 2 }}
  annotations:
    # The log outlives the release.
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [{{ $volume.accessMode }}]
  {{- with $volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ $volume.size }}}
{{- end }}
