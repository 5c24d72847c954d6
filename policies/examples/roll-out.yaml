# Roll out in steps. The first policy that matches an object applies, so the narrowest comes first.
apiVersion: driftgate.dev/v1alpha1
kind: DriftPolicy
metadata:
  name: production
spec:
  match: { namespaces: ["prod-*"] }
  mode: enforce # deny manual changes
---
apiVersion: driftgate.dev/v1alpha1
kind: DriftPolicy
metadata:
  name: staging
spec:
  match: { namespaces: ["staging-*"] }
  mode: warn # admit them, warn in kubectl, and annotate the object
---
apiVersion: driftgate.dev/v1alpha1
kind: DriftPolicy
metadata:
  name: everywhere-else
spec:
  mode: audit # admit them, and only log
