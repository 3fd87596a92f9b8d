# Copy to .github/workflows. The job is green only if the policy passes on real GPUs.
name: streamgate release gate

on:
  workflow_dispatch:
    inputs:
      policy:
        description: The policy file
        default: ci/gate.example.toml

permissions:
  contents: read

# Two runs on one runner would disturb each other's times.
concurrency: streamgate-gpus

jobs:
  gate:
    runs-on: [self-hosted, linux, rocm]
    timeout-minutes: 240
    env:
      STREAMGATE: target/release/streamgate
      POLICY: ${{ inputs.policy }}
    steps:
      - uses: actions/checkout@v5
      - run: cargo build --release --locked
      - name: Check the runner
        run: '"$STREAMGATE" doctor --target rocm'
      - name: Run
        # Ends before the job does, so that the finished cells are still uploaded.
        timeout-minutes: 220
        run: >-
          exec "$STREAMGATE" gate "$POLICY" --out "$RUNNER_TEMP/results"
      - name: Summary
        if: always()
        run: |
          if [ -e "$RUNNER_TEMP/results/summary.md" ]; then
            head -c 1000000 "$RUNNER_TEMP/results/summary.md" >>"$GITHUB_STEP_SUMMARY"
          fi
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: streamgate-gate-${{ github.run_id }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
