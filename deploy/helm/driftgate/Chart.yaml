apiVersion: v2
name: driftgate
description: An admission webhook that stops manual changes to GitOps-owned workloads
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
