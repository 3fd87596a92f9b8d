# Copy to .github/workflows, and set the repository variable STREAMGATE_WHEEL to the URL of a release's wheel.
# The job is green only if the policy passes on real GPUs.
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
      WHEEL: ${{ vars.STREAMGATE_WHEEL }}
      TARGET: rocm
      POLICY: ${{ inputs.policy }}
    steps:
      - uses: actions/checkout@v5
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install 'pip>=20.3'
          "$RUNNER_TEMP/venv/bin/pip" install --no-index "${WHEEL:?set the repository variable STREAMGATE_WHEEL}"
          # Only the binary goes on the path, since this environment's Python would hide one that has PyTorch.
          install -D -t "$RUNNER_TEMP/bin" "$RUNNER_TEMP/venv/bin/streamgate"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - name: Check the runner
        run: streamgate doctor --target "$TARGET"
      - name: Run
        # Ends before the job does, so that the finished cells are still uploaded.
        timeout-minutes: 220
        run: exec streamgate gate "$POLICY" --out "$RUNNER_TEMP/results"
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
