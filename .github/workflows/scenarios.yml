# Gates a repository on its reconsim scenarios: invariants, churn budgets and a churn baseline, and then a search for
# races. To use it elsewhere, copy it and change the values under `env`.
name: Scenarios

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

env:
  # Arguments of `cargo install`. In another repository: --git URL --rev COMMIT
  SOURCE: --path .
  # Files or folders, separated by spaces.
  SCENARIOS: scenarios/partial-admission scenarios/empty-updates scenarios/kueue
  # Written by `reconsim run SCENARIOS --save-baseline FILE`, and committed.
  BASELINE: reports/baseline.json
  TOLERANCE: 5%
  # The scenario to search.
  SEARCHED: scenarios/empty-updates/job.ron

defaults:
  run:
    shell: bash

jobs:
  scenarios:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7

      - name: Install reconsim
        id: install
        run: |
          read -r -a source <<<"$SOURCE"
          cargo install --locked "${source[@]}"

      - name: Check verdicts, budgets and the baseline
        run: |
          read -r -a scenarios <<<"$SCENARIOS"
          reconsim run "${scenarios[@]}" --baseline "$BASELINE" --tolerance "$TOLERANCE" \
            --html results/run.html --format markdown | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Search for races
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          reconsim explore "$SEARCHED" --runs 2000 --out results \
            --html results/explore.html --format markdown | tee -a "$GITHUB_STEP_SUMMARY"

      - name: Keep the pages and witnesses
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: reconsim-results
          path: results
