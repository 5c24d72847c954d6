{{- if eq .Values.certificates.source "self" }}
# The gate fills it in.
apiVersion: v1
kind: Secret
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-certificate") | nindent 2 }}
type: Opaque
{{- else if eq .Values.certificates.source "cert-manager" }}
{{- if not .Values.certificates.issuerRef }}
# A lasting CA signs the certificate, so that a renewal changes nothing that the API server must trust.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "driftgate.metadata" (list . "driftgate-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: driftgate CA
  secretName: driftgate-ca
  duration: 87600h
  privateKey: {rotationPolicy: Never}
  issuerRef: {name: driftgate-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "driftgate.metadata" (list . "driftgate") | nindent 2 }}
spec:
  ca: {secretName: driftgate-ca}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "driftgate.metadata" (list . "driftgate") | nindent 2 }}
spec:
  secretName: driftgate-tls
  dnsNames: [driftgate.{{ .Release.Namespace }}.svc]
  duration: {{ .Values.certificates.lifetime }}
  issuerRef: {{ .Values.certificates.issuerRef | default (dict "name" "driftgate") | toJson }}
{{- end }}
