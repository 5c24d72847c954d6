apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
  namespace: shop
spec:
  template:
    spec:
      containers:
        - image: hello:2.0
          env:
            - name: TARGET
              value: world
