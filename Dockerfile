FROM mambaorg/micromamba:2.3.2 AS tools
USER root
RUN micromamba create --yes --prefix /opt/tools --override-channels --channel conda-forge \
  git=2.56.0 openssh=10.5p1 kustomize=5.8.1 kubernetes-helm=4.2.0

FROM node:24-bookworm-slim AS build
WORKDIR /app
COPY package.json package-lock.json tsconfig.json rolldown.config.js LICENSE ./
RUN npm ci --ignore-scripts
COPY src src
COPY policies policies
COPY schemas schemas
RUN npm run build && npm prune --omit=dev --ignore-scripts && rm -r src tsconfig.json rolldown.config.js

FROM node:24-bookworm-slim
COPY --from=tools /opt/tools /opt/tools
COPY --from=build /app /app
# The root file system can be read-only: all that the gate writes goes to /tmp.
ENV PATH=/opt/tools/bin:$PATH HOME=/tmp DRIFTGATE_CERT_DIR=/tmp/certs NODE_ENV=production
# The base image's user "node", by number, so that the kubelet can tell that it is not root.
USER 1000:1000
EXPOSE 8443 9090
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["serve"]
