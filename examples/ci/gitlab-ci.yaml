# Add this to .gitlab-ci.yml in your GitOps repository.
# No package is published, so set the CI/CD variables GATE_URL and GATE_COMMIT to the https:// URL and a commit of driftgate.
driftgate:
  image: node:24-alpine
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - apk add --no-cache git helm kustomize
    - (cd /tmp && npm install --global "$(npm pack --silent "git+$GATE_URL#$GATE_COMMIT")")
  script:
    - target=$CI_MERGE_REQUEST_TARGET_BRANCH_NAME
    - git fetch --quiet origin "+refs/heads/$target:refs/remotes/origin/$target"
    # Add --policy DIR for guardrails, and --live for hotfixes once the job has a kubeconfig.
    - driftgate diff --base "origin/$target" -o markdown > driftgate.md
  after_script:
    - cat driftgate.md
  artifacts:
    when: always
    expose_as: driftgate
    paths: [driftgate.md]
