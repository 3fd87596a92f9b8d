# Copy to .github/workflows. Runs every case on every ROCm tree of the runner, and is
# green if only the known failures fail.
name: streamgate nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs on one runner would disturb each other's times.
concurrency: streamgate-gpus

jobs:
  nightly:
    runs-on: [self-hosted, linux, rocm]
    timeout-minutes: 240
    env:
      STREAMGATE: target/release/streamgate
    steps:
      - uses: actions/checkout@v5
      - run: cargo build --release --locked
      - name: Check the runner
        run: '"$STREAMGATE" doctor --target rocm'
      - name: Run
        # Ends before the job does, so that the finished cells are still uploaded.
        timeout-minutes: 220
        run: >-
          exec "$STREAMGATE" sweep --target rocm --discover --repeat 3
          --known-failures ci/known-failures.example.toml --out "$RUNNER_TEMP/results"
      - name: Summary
        if: always()
        run: |
          if [ -e "$RUNNER_TEMP/results/summary.md" ]; then
            head -c 1000000 "$RUNNER_TEMP/results/summary.md" >>"$GITHUB_STEP_SUMMARY"
          fi
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: streamgate-nightly-${{ github.run_id }}-${{ github.run_attempt }}
          path: ${{ runner.temp }}/results
