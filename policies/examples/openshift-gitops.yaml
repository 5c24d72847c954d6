# Argo CD under another namespace and account name. A policy with no `match` covers the default kinds everywhere.
apiVersion: driftgate.dev/v1alpha1
kind: DriftPolicy
metadata:
  name: openshift-gitops
spec:
  controllers:
    argocd:
      users: ["system:serviceaccount:openshift-gitops:openshift-gitops-argocd-application-controller"]
