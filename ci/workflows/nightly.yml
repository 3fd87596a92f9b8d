# Copy to .github/workflows, and set the repository variable STREAMGATE_WHEEL to the URL of a release's wheel.
# The runners share every case on every ROCm tree, so they must have the same trees. The job `report` has the
# verdict, and its summary starts with what changed since the last complete night.
name: streamgate nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# Two runs on one runner would disturb each other's times.
concurrency: streamgate-gpus

env:
  WHEEL: ${{ vars.STREAMGATE_WHEEL }}
  TARGET: rocm
  SWEEP: --discover --repeat 3 --known-failures ci/known-failures.example.toml

jobs:
  shard:
    strategy:
      fail-fast: false
      matrix:
        # With fewer runners than shards, the shards take turns.
        shard: [1, 2, 3]
    runs-on: [self-hosted, linux, rocm]
    timeout-minutes: 240
    env:
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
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
        # The verdict is that of all shards together.
        continue-on-error: true
        run: |
          read -ra options <<<"$SWEEP"
          exec streamgate sweep --target "$TARGET" "${options[@]}" --shard "$SHARD/$SHARDS" --out "$RUNNER_TEMP/shards/$SHARD"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: streamgate-shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shards
          if-no-files-found: error
          overwrite: true

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      actions: read
    steps:
      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install 'pip>=20.3'
          "$RUNNER_TEMP/venv/bin/pip" install --no-index "${WHEEL:?set the repository variable STREAMGATE_WHEEL}"
          # Only the binary goes on the path, since this environment's Python would hide one that has PyTorch.
          install -D -t "$RUNNER_TEMP/bin" "$RUNNER_TEMP/venv/bin/streamgate"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - uses: actions/download-artifact@v5
        with:
          pattern: streamgate-shard-*
          path: shards
          merge-multiple: true
      - name: Merge
        id: merge
        run: |
          shopt -s nullglob
          found=(shards/*/results.json)
          [ ${#found[@]} -gt 0 ] || { echo "::error::No shard has results."; exit 125; }
          status=0
          streamgate merge "${found[@]%/*}" --out tonight || status=$?
          # A night that lacks cells would hide their changes from the next one.
          echo "complete=$(jq '.unfinished == 0' tonight/results.json)" >>"$GITHUB_OUTPUT"
          exit "$status"
      - name: Compare with the last complete night
        if: ${{ !cancelled() }}
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          [ -e tonight/results.json ] || { echo "**Nothing ran, or the shards could not be merged.**" >changes.md; exit 125; }
          echo "**The comparison could not be made. The job's log has the cause.**" >changes.md
          # Earlier runs alone count, so that a second attempt is not compared with the first.
          last=$(gh api "repos/$GH_REPO/actions/artifacts?name=streamgate-baseline&per_page=100" | jq '
            [.artifacts[] | select(.expired | not) | .workflow_run
              | select(.head_branch == env.GITHUB_REF_NAME and .id < (env.GITHUB_RUN_ID | tonumber)) | .id] | max')
          if [ "$last" = null ]; then
            echo "**There is no earlier complete night to compare with.**" >changes.md
            exit
          fi
          gh run download "$last" --name streamgate-baseline --dir last-night
          status=0
          streamgate compare last-night tonight --markdown >comparison.md || status=$?
          [ ! -s comparison.md ] || mv comparison.md changes.md
          exit "$status"
      - name: Summary
        if: ${{ !cancelled() }}
        # GitHub drops a summary that is over 1 MiB.
        run: '{ cat changes.md; echo; cat tonight/summary.md; } | head -c 1000000 >>"$GITHUB_STEP_SUMMARY"'
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: streamgate-nightly
          path: tonight
          overwrite: true
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.merge.outputs.complete == 'true' }}
        with:
          name: streamgate-baseline
          path: tonight/results.json
          overwrite: true
