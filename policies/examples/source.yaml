# The same as --repo, --ref, --path and --default-namespace. There may be several.
apiVersion: driftgate.dev/v1alpha1
kind: GitSource
metadata:
  name: shop
spec:
  repo: ../../examples/shop # a URL, or a path relative to this file
  defaultNamespace: shop # for manifests that name none
