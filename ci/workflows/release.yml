# Copy to .github/workflows of streamgate's own repository. A tag such as v0.2.0 drafts a release with the
# wheel and the tarball. Started by hand on a branch, it only builds and checks them.
name: streamgate release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: "1.95.0"
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Check the tag
        if: github.ref_type == 'tag'
        run: |
          version=$(cargo metadata --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "streamgate").version')
          [ "$GITHUB_REF_NAME" = "v$version" ] || { echo "::error::The tag is $GITHUB_REF_NAME, and Cargo.toml has $version."; exit 1; }
      - run: ci/build-dist dist
      - name: Allow the user namespace in which glibc 2.28 runs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: ci/check-dist dist "$(ci/fetch-rocm 6.3)"
      - uses: actions/upload-artifact@v4
        with:
          name: streamgate-dist
          path: dist
          overwrite: true

  # Only this job, which runs none of the project's code or dependencies, may write to the repository.
  draft:
    needs: build
    if: github.ref_type == 'tag'
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: streamgate-dist
          path: dist
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/*
