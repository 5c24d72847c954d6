# Publishes the image, the chart and the package of a tag such as v1.2.3. See "Releasing" in CONTRIBUTING.md.
name: release
on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
permissions: {}
concurrency: release-${{ github.ref }}
defaults:
  run:
    shell: bash

jobs:
  # This job runs the dependencies' code, so it can write nothing.
  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          package-manager-cache: false
      - name: Check the tag
        run: |
          check() { [ "v$2" = "$GITHUB_REF_NAME" ] || { echo "::error::$1 is $2, but the tag is $GITHUB_REF_NAME"; exit 1; }; }
          chart() { helm show chart deploy/helm/driftgate | sed -n "s/^$1: //p"; }
          check "package.json's version" "$(node -p 'require("./package.json").version')"
          check "Chart.yaml's version" "$(chart version)"
          check "Chart.yaml's appVersion" "$(chart appVersion)"
      - name: Test
        run: |
          npm ci
          npm run lint
          npm run typecheck
          npm run test:fast
      - name: Pack
        run: |
          # npm refuses a provenance statement unless the package names the repository that built it.
          npm pkg set repository.type=git repository.url="git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          npm pack
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: driftgate-*.tgz
          if-no-files-found: error

  image-and-chart:
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    env:
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Name the image
        run: |
          # A registry takes only names in lower case.
          echo "IMAGE=$REGISTRY/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"
      - name: Build the image
        run: |
          docker build --tag "$IMAGE:${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .
          test "v$(docker run --rm --read-only "$IMAGE:${GITHUB_REF_NAME#v}" --version)" = "$GITHUB_REF_NAME"
      - name: Package the chart
        run: |
          # The image's tag follows the chart's appVersion.
          sed -i "s|^  repository: driftgate$|  repository: $IMAGE|" deploy/helm/driftgate/values.yaml
          helm package deploy/helm/driftgate
          images=$(helm template driftgate driftgate-*.tgz | sed -n 's/^ *image: "\(.*\)"$/\1/p' | sort -u)
          test "$images" = "$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Log in
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
      - name: Push the image
        run: docker push "$IMAGE:${GITHUB_REF_NAME#v}"
      - name: Push the chart
        run: helm push driftgate-*.tgz "oci://$IMAGE/charts"

  github-release:
    needs: image-and-chart
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: package
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" driftgate-*.tgz --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes

  npm:
    needs: image-and-chart
    if: vars.PUBLISH_TO_NPM == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      id-token: write # This signs the provenance statement.
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
          registry-url: https://registry.npmjs.org
      - uses: actions/download-artifact@v5
        with:
          name: package
      - name: Publish the package
        env:
          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: npm publish ./driftgate-*.tgz --provenance --access public
