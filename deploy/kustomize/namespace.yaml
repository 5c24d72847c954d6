apiVersion: v1
kind: Namespace
metadata:
  name: driftgate
  labels:
    pod-security.kubernetes.io/enforce: restricted
