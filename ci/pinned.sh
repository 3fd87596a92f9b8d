# shellcheck shell=bash
# Sourced by the other scripts: the pinned compiler and vendor headers, and the cache they live in.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${STREAMGATE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/streamgate}
llvm=22
wheels=(
  triton==3.9.0
  nvidia-cuda-runtime==13.0.96
  nvidia-cuda-crt==13.0.88
  nvidia-cuda-cupti==13.0.85
  nvidia-nccl-cu13==2.28.9
)
headers=$cache/headers-$(cksum <<<"${wheels[*]}" | cut -d' ' -f1)
# shellcheck disable=SC2034 # read by the scripts that source this one
include_dirs=(
  "$headers/triton/backends/amd/include"
  "$headers/nvidia/cu13/include"
  "$headers/nvidia/nccl/include"
)

fetch_headers() {
  [ ! -d "$headers" ] || return 0
  mkdir -p "$cache"
  local work wheel
  work=$(mktemp -d "$cache/fetch.XXXXXX")
  python3 -m pip download --quiet --no-deps --only-binary=:all: --python-version 3.11 \
    --dest "$work/wheels" "${wheels[@]}"
  for wheel in "$work"/wheels/*.whl; do
    unzip -qo "$wheel" '*/include/*' -d "$work/headers"
  done
  mv "$work/headers" "$headers"
  rm -rf "$work"
}

built=${CARGO_TARGET_DIR:-$root/target}/debug
# shellcheck disable=SC2034 # read by the scripts that source this one
streamgate=$built/streamgate

# Builds the binary. --examples selects the same features as `cargo test --workspace`, so nothing is compiled twice.
build() {
  cargo build --quiet --manifest-path "$root/Cargo.toml" --workspace --bins --examples
}

# generate_bindings OUTPUT_ROOT INCLUDE_DIR...
generate_bindings() {
  cargo build --quiet --manifest-path "$root/Cargo.toml" --package streamgate-generator --features generate --examples
  CLANG_PATH=$(command -v "clang-$llvm") LIBCLANG_PATH=/usr/lib/llvm-$llvm/lib \
    "$built/examples/generate" "$root" "$@"
}
