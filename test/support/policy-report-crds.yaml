# Stand-ins with no schema, for where the upstream CRDs are not at hand.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: policyreports.wgpolicyk8s.io }
spec:
  group: wgpolicyk8s.io
  scope: Namespaced
  names: { kind: PolicyReport, plural: policyreports }
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: clusterpolicyreports.wgpolicyk8s.io }
spec:
  group: wgpolicyk8s.io
  scope: Cluster
  names: { kind: ClusterPolicyReport, plural: clusterpolicyreports }
  versions:
    - name: v1alpha2
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
