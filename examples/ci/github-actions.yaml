# Copy this to .github/workflows/driftgate.yaml in your GitOps repository.
# No package is published, so set the repository variables GATE_URL and GATE_COMMIT to the https:// URL and a commit of driftgate.
name: driftgate
on: pull_request
permissions:
  contents: read
  pull-requests: write
  security-events: write
jobs:
  preview:
    runs-on: ubuntu-24.04 # It has git, kustomize and helm.
    env:
      IS_FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - name: Install driftgate
        env:
          GATE_URL: ${{ vars.GATE_URL }}
          GATE_COMMIT: ${{ vars.GATE_COMMIT }}
        run: |
          cd "$RUNNER_TEMP"
          npm install --global "$(npm pack --silent "git+$GATE_URL#$GATE_COMMIT")"
      - name: Preview the merge
        id: preview
        run: |
          # Add --policy DIR for guardrails, and --live for hotfixes once the job has a kubeconfig.
          preview() { driftgate diff --base "origin/$GITHUB_BASE_REF" -o "$1" > "$RUNNER_TEMP/preview.$1"; }
          status=0
          preview markdown || status=$?
          [ "$status" = 2 ] || preview sarif || status=$?
          [ -s "$RUNNER_TEMP/preview.markdown" ] || echo "driftgate failed; see the job's log." > "$RUNNER_TEMP/preview.markdown"
          cat "$RUNNER_TEMP/preview.markdown" >> "$GITHUB_STEP_SUMMARY"
          echo "status=$status" >> "$GITHUB_OUTPUT"
          exit "$status"
      - name: Comment
        if: ${{ !cancelled() && steps.preview.outputs.status != '' && env.IS_FORK != 'true' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: gh pr comment "$NUMBER" --edit-last --create-if-none --body-file "$RUNNER_TEMP/preview.markdown"
      # An incomplete preview would close the alerts that it lacks.
      - if: ${{ !cancelled() && contains(fromJSON('["0", "1"]'), steps.preview.outputs.status) }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/preview.sarif
          category: driftgate
